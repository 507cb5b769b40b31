// Reads the trailer in which a server says what a call took. Thread-safe.
#pragma once

#include <string>

#include "tenfold/client/options.h"

namespace tenfold::client_internal {

// A figure that is absent or malformed is 0, and one that is unknown is ignored.
CallUsage ParseUsage(std::string request_id, const std::string& trailer);

}  // namespace tenfold::client_internal
