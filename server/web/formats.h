// The bodies that answer queries. Thread-safe.
#pragma once

#include <functional>

#include "server/web/body.h"
#include "server/web/result.h"

namespace tenfold::web {

// The most memory that writing the result takes, from the first of its replies alone.
int64_t MostBodyBytes(const v1::ComputeResponse& first, Format format);
// `check_stop` is polled as it goes.
absl::StatusOr<Body> ResultBody(const LabelledResult& result, Format format,
                                const std::function<absl::Status()>& check_stop);

// The same for the reply of a Stat, a List or a Browse, which is JSON.
int64_t MostBodyBytes(const google::protobuf::Message& description);
Body DescriptionBody(const google::protobuf::Message& description);

}  // namespace tenfold::web
