// The handler of each method. Only the method table in handler.cc needs these.
#pragma once

#include "server/methods/handler.h"

namespace tenfold::server {

std::unique_ptr<Handler> MakeReduceHandler(CallScope& scope);
std::unique_ptr<Handler> MakeReduceStreamHandler(CallScope& scope);
std::unique_ptr<Handler> MakeMergeHandler(CallScope& scope);
std::unique_ptr<Handler> MakeJvpHandler(CallScope& scope);
std::unique_ptr<Handler> MakeVjpHandler(CallScope& scope);
std::unique_ptr<Handler> MakePutHandler(CallScope& scope);
std::unique_ptr<Handler> MakeStatHandler(CallScope& scope);
std::unique_ptr<Handler> MakeDeleteHandler(CallScope& scope);
std::unique_ptr<Handler> MakeDescribeHandler(CallScope& scope);
std::unique_ptr<Handler> MakeInferShapesHandler(CallScope& scope);

}  // namespace tenfold::server
