// What a request asks for, to and from its messages. Thread-safe.
//
// Decoding refuses what the core's types cannot hold, such as an unknown enum value, and names
// `field` in the error. Whether the request makes sense is for the core to say.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/plan/spec.h"
#include "tenfold/core/plan/views.h"
#include "tenfold/v1/spec.pb.h"

namespace tenfold::proto {

using DimsField = google::protobuf::RepeatedField<int64_t>;

inline void EncodeDims(const Dims& dims, DimsField& out) { out.Assign(dims.begin(), dims.end()); }
inline Dims DecodeDims(const DimsField& dims) { return {dims.begin(), dims.end()}; }

inline v1::Dtype EncodeDType(DType dtype) { return static_cast<v1::Dtype>(dtype); }
absl::StatusOr<DType> DecodeDType(int dtype, std::string_view field);

inline v1::Op EncodeOp(Op op) { return static_cast<v1::Op>(op); }
absl::StatusOr<Op> DecodeOp(int op, std::string_view field);

v1::Ties EncodeTies(Ties ties);
absl::StatusOr<Ties> DecodeTies(int ties, std::string_view field);

void EncodeScalar(const Scalar& scalar, v1::Scalar& out);
absl::StatusOr<Scalar> DecodeScalar(const v1::Scalar& scalar, const std::string& field);

// `axis_names` is left to the caller, since only the input can say what they mean.
v1::ReduceSpec EncodeSpec(const ReduceSpec& spec);
absl::StatusOr<ReduceSpec> DecodeSpec(const v1::ReduceSpec& spec, std::string_view field = "spec");

v1::View EncodeView(const View& view);
absl::StatusOr<View> DecodeView(const v1::View& view, std::string_view field);
absl::StatusOr<std::vector<View>> DecodeViews(
    const google::protobuf::RepeatedPtrField<v1::View>& views, std::string_view field = "views");

v1::Placement EncodePlacement(const Placement& placement);
Placement DecodePlacement(const v1::Placement& placement);

}  // namespace tenfold::proto
