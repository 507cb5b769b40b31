// Read, and the part of it that other methods use.
#pragma once

#include <string_view>

#include "server/methods/jobs.h"

namespace tenfold::server {

// Reads all of an array into memory. Errors name `field`.
JobOr<Result> ReadingJob(const Opener& opener, Array array, std::string_view field);

}  // namespace tenfold::server
