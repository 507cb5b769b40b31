// The handlers of gRPC's own protocols. Only the table in catalog.cc needs these.
#pragma once

#include "server/methods/handler.h"

namespace tenfold::server {

inline constexpr char kService[] = "tenfold.v1.TenfoldService";

std::unique_ptr<Handler> MakeHealthCheckHandler(CallScope& scope);
std::unique_ptr<Handler> MakeHealthWatchHandler(CallScope& scope);
std::unique_ptr<Handler> MakeReflectionHandler(CallScope& scope);

}  // namespace tenfold::server
