// Every method that a server answers: Tenfold's, and gRPC's health and reflection. Thread-safe.
#pragma once

#include "server/methods/method.h"

namespace tenfold::server {

std::span<const Method> AllMethods();
const Method* FindMethod(std::string_view path);  // Null if there is none.

}  // namespace tenfold::server
