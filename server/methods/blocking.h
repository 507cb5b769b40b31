// Whether merely preparing a request may take long, because that opens a file or reads an operand.
#pragma once

#include <utility>

#include "server/methods/handler.h"
#include "tenfold/v1/tenfold.pb.h"

namespace tenfold::server {

inline bool ReadsCoordinates(const v1::ReduceSpec& spec) {
  return !spec.group_by().empty() || !spec.weight_by().empty();
}

bool MayBlock(const v1::Operand& operand);
bool MayBlock(const v1::ReduceRequest& request);
bool MayBlock(const v1::JvpRequest& request);
bool MayBlock(const v1::VjpRequest& request);
inline bool MayBlock(const v1::StatRequest& request) {
  return request.with_coordinates() || !request.locate().empty() || MayBlock(request.operand());
}
inline bool MayBlock(const v1::ExplainRequest& /*request*/) { return true; }
bool MayBlock(const v1::BatchRequest& request);
inline bool MayBlock(const v1::ReadRequest& request) { return MayBlock(request.operand()); }
inline bool MayBlock(const google::protobuf::Message& /*any_other*/) { return false; }

// Calls `prepare` now or, if it may block, as a step on a thread that can.
template <typename Prepare>
absl::StatusOr<Step> Preparing(bool may_block, Prepare prepare) {
  if (may_block) return Step{0, Lane::kBulk, std::move(prepare)};
  return prepare();
}

}  // namespace tenfold::server
