#include "tenfold/proto/spec.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"

namespace tenfold::proto {
namespace {

static_assert(static_cast<int>(DType::kComplex128) == v1::Dtype_MAX);
static_assert(static_cast<int>(QuantileMethod::kNormalUnbiased) + 1 == v1::Quantiles::Method_MAX);

absl::Status UnknownValue(std::string_view field, int value,
                          const google::protobuf::EnumDescriptor& type) {
  std::string cause =
      value == 0 ? "it is not set" : absl::StrCat(value, " is not a known ", type.name());
  for (int i = 1; i < type.value_count(); ++i) {
    absl::StrAppend(&cause, i == 1 ? "; use one of " : ", ", type.value(i)->name());
  }
  return InvalidField(field, cause);
}

void EncodeMissing(const MissingSpec& missing, v1::Missing& out) {
  out.set_nan(missing.nan);
  for (const Scalar& fill : missing.fill_values) EncodeScalar(fill, *out.add_fill_values());
  if (missing.valid_min) EncodeScalar(*missing.valid_min, *out.mutable_valid_min());
  if (missing.valid_max) EncodeScalar(*missing.valid_max, *out.mutable_valid_max());
  out.set_min_count(missing.min_count);
}

absl::StatusOr<MissingSpec> DecodeMissing(const v1::Missing& missing, const std::string& field) {
  MissingSpec out{.nan = missing.nan()};
  for (const v1::Scalar& fill : missing.fill_values()) {
    const std::string name = absl::StrCat(field, ".fill_values[", out.fill_values.size(), "]");
    TENFOLD_ASSIGN_OR_RETURN(out.fill_values.emplace_back(), DecodeScalar(fill, name));
  }
  if (missing.has_valid_min()) {
    TENFOLD_ASSIGN_OR_RETURN(out.valid_min,
                             DecodeScalar(missing.valid_min(), field + ".valid_min"));
  }
  if (missing.has_valid_max()) {
    TENFOLD_ASSIGN_OR_RETURN(out.valid_max,
                             DecodeScalar(missing.valid_max(), field + ".valid_max"));
  }
  if (missing.has_min_count()) out.min_count = missing.min_count();
  return out;
}

void EncodeKind(const ReshapeView& view, v1::View& out) {
  EncodeDims(view.shape, *out.mutable_reshape()->mutable_shape());
}

void EncodeKind(const TransposeView& view, v1::View& out) {
  v1::View::Transpose& transpose = *out.mutable_transpose();
  if (!view.permutation) return;
  EncodeDims(*view.permutation, *transpose.mutable_permutation()->mutable_values());
}

void EncodeKind(const BroadcastView& view, v1::View& out) {
  EncodeDims(view.shape, *out.mutable_broadcast()->mutable_shape());
}

void EncodeKind(const NarrowView& view, v1::View& out) {
  out.mutable_narrow()->set_axis(view.axis);
  out.mutable_narrow()->set_start(view.start);
  out.mutable_narrow()->set_length(view.length);
}

void EncodeKind(const SliceView& view, v1::View& out) {
  v1::View::Slice& slice = *out.mutable_slice();
  for (const SliceView::Range& range : view.ranges) {
    v1::View::Slice::Range& encoded = *slice.add_ranges();
    if (range.start) encoded.set_start(*range.start);
    if (range.stop) encoded.set_stop(*range.stop);
    encoded.set_step(range.step);
  }
}

SliceView DecodeSlice(const v1::View::Slice& slice) {
  SliceView out;
  for (const v1::View::Slice::Range& range : slice.ranges()) {
    SliceView::Range& decoded = out.ranges.emplace_back();
    if (range.has_start()) decoded.start = range.start();
    if (range.has_stop()) decoded.stop = range.stop();
    if (range.has_step()) decoded.step = range.step();
  }
  return out;
}

void EncodeOrder(const ReduceSpec& spec, v1::ReduceSpec& out) {
  if (spec.quantiles) {
    v1::Quantiles& quantiles = *out.mutable_quantiles();
    quantiles.mutable_q()->Assign(spec.quantiles->q.begin(), spec.quantiles->q.end());
    quantiles.set_as_list(spec.quantiles->as_list);
    quantiles.set_method(
        static_cast<v1::Quantiles::Method>(static_cast<int>(spec.quantiles->method) + 1));
  }
  if (spec.bins) {
    v1::Bins& bins = *out.mutable_bins();
    bins.mutable_edges()->Assign(spec.bins->edges.begin(), spec.bins->edges.end());
    bins.set_count(spec.bins->count);
    if (spec.bins->range) {
      bins.mutable_range()->set_low(spec.bins->range->first);
      bins.mutable_range()->set_high(spec.bins->range->second);
      if (const auto& dtype = spec.bins->range_dtype)
        bins.mutable_range()->set_dtype(EncodeDType(*dtype));
    }
  }
  if (spec.top) {
    out.mutable_top()->set_k(spec.top->k);
    out.mutable_top()->set_smallest(spec.top->smallest);
  }
}

absl::Status DecodeOrder(const v1::ReduceSpec& spec, const std::string& field, ReduceSpec& out) {
  if (const v1::Quantiles& quantiles = spec.quantiles(); spec.has_quantiles()) {
    const int method = quantiles.method();
    if (!v1::Quantiles::Method_IsValid(method)) {
      return UnknownValue(field + ".quantiles.method", method, *v1::Quantiles::Method_descriptor());
    }
    out.quantiles = Quantiles{{quantiles.q().begin(), quantiles.q().end()},
                              quantiles.as_list(),
                              static_cast<QuantileMethod>(std::max(method - 1, 0))};
  }
  if (const v1::Bins& bins = spec.bins(); spec.has_bins()) {
    out.bins = Bins{{bins.edges().begin(), bins.edges().end()}, bins.count()};
    if (bins.has_range()) out.bins->range.emplace(bins.range().low(), bins.range().high());
    if (bins.range().dtype() != v1::DTYPE_UNSPECIFIED) {
      TENFOLD_ASSIGN_OR_RETURN(out.bins->range_dtype,
                               DecodeDType(bins.range().dtype(), "spec.bins.range.dtype"));
    }
  }
  if (spec.has_top()) out.top = Top{spec.top().k(), spec.top().smallest()};
  return absl::OkStatus();
}

}  // namespace

void EncodeScalar(const Scalar& scalar, v1::Scalar& out) {
  if (const auto* value = std::get_if<int64_t>(&scalar)) out.set_int_value(*value);
  if (const auto* value = std::get_if<uint64_t>(&scalar)) out.set_uint_value(*value);
  if (const auto* value = std::get_if<double>(&scalar)) out.set_float_value(*value);
  if (const auto* value = std::get_if<std::complex<double>>(&scalar)) {
    out.mutable_complex_value()->set_real(value->real());
    out.mutable_complex_value()->set_imag(value->imag());
  }
}

absl::StatusOr<Scalar> DecodeScalar(const v1::Scalar& scalar, const std::string& field) {
  switch (scalar.value_case()) {
    case v1::Scalar::kIntValue:
      return Scalar(scalar.int_value());
    case v1::Scalar::kUintValue:
      return Scalar(scalar.uint_value());
    case v1::Scalar::kFloatValue:
      return Scalar(scalar.float_value());
    case v1::Scalar::kComplexValue:
      return Scalar(std::complex(scalar.complex_value().real(), scalar.complex_value().imag()));
    case v1::Scalar::VALUE_NOT_SET:
      break;
  }
  return InvalidField(field,
                      "it has no value; set int_value, uint_value, float_value or complex_value");
}

absl::StatusOr<DType> DecodeDType(int dtype, std::string_view field) {
  if (dtype >= 1 && dtype <= v1::Dtype_MAX) return static_cast<DType>(dtype);
  return UnknownValue(field, dtype, *v1::Dtype_descriptor());
}

absl::StatusOr<Op> DecodeOp(int op, std::string_view field) {
  if (op >= 1 && op <= v1::Op_MAX) return static_cast<Op>(op);
  return UnknownValue(field, op, *v1::Op_descriptor());
}

v1::Ties EncodeTies(Ties ties) {
  if (ties == Ties::kFirst) return v1::TIES_FIRST;
  return ties == Ties::kAll ? v1::TIES_ALL : v1::TIES_SHARE;
}

absl::StatusOr<Ties> DecodeTies(int ties, std::string_view field) {
  if (ties == v1::TIES_UNSPECIFIED || ties == v1::TIES_SHARE) return Ties::kShare;
  if (ties == v1::TIES_FIRST) return Ties::kFirst;
  if (ties == v1::TIES_ALL) return Ties::kAll;
  return UnknownValue(field, ties, *v1::Ties_descriptor());
}

v1::ReduceSpec EncodeSpec(const ReduceSpec& spec) {
  v1::ReduceSpec out;
  for (const Op op : spec.ops) out.add_ops(EncodeOp(op));
  if (spec.axes) EncodeDims(*spec.axes, *out.mutable_axes()->mutable_values());
  out.set_keepdims(spec.keepdims);
  if (spec.dtype) out.set_dtype(EncodeDType(*spec.dtype));
  out.set_wrap(spec.wrap);
  if (spec.initial) EncodeScalar(*spec.initial, *out.mutable_initial());
  out.set_last(spec.last);
  out.set_ddof(spec.ddof);
  out.set_batch_rank(spec.batch_rank);
  EncodeDims(spec.batch_axes, *out.mutable_batch_axes());
  out.set_all_batch_axes(spec.all_batch_axes);
  if (spec.missing) EncodeMissing(*spec.missing, *out.mutable_missing());
  if (spec.groups) out.set_groups(*spec.groups);
  if (spec.min_length) out.set_min_length(*spec.min_length);
  EncodeOrder(spec, out);
  return out;
}

absl::StatusOr<ReduceSpec> DecodeSpec(const v1::ReduceSpec& spec, std::string_view field) {
  const std::string prefix(field);
  ReduceSpec out{.keepdims = spec.keepdims(),
                 .wrap = spec.wrap(),
                 .last = spec.last(),
                 .ddof = spec.ddof(),
                 .batch_rank = spec.batch_rank(),
                 .batch_axes = DecodeDims(spec.batch_axes()),
                 .all_batch_axes = spec.all_batch_axes()};
  for (const int op : spec.ops()) {
    const std::string name = absl::StrCat(prefix, ".ops[", out.ops.size(), "]");
    TENFOLD_ASSIGN_OR_RETURN(out.ops.emplace_back(), DecodeOp(op, name));
  }
  if (spec.has_axes()) out.axes = DecodeDims(spec.axes().values());
  if (spec.dtype() != v1::DTYPE_UNSPECIFIED) {
    TENFOLD_ASSIGN_OR_RETURN(out.dtype, DecodeDType(spec.dtype(), prefix + ".dtype"));
  }
  if (spec.has_initial()) {
    TENFOLD_ASSIGN_OR_RETURN(out.initial, DecodeScalar(spec.initial(), prefix + ".initial"));
  }
  if (spec.has_missing()) {
    TENFOLD_ASSIGN_OR_RETURN(out.missing, DecodeMissing(spec.missing(), prefix + ".missing"));
  }
  if (spec.has_groups()) out.groups = spec.groups();
  if (spec.has_min_length()) out.min_length = spec.min_length();
  TENFOLD_RETURN_IF_ERROR(DecodeOrder(spec, prefix, out));
  return out;
}

v1::View EncodeView(const View& view) {
  v1::View out;
  std::visit([&](const auto& kind) { EncodeKind(kind, out); }, view);
  return out;
}

absl::StatusOr<View> DecodeView(const v1::View& view, std::string_view field) {
  switch (view.kind_case()) {
    case v1::View::kReshape:
      return View(ReshapeView{DecodeDims(view.reshape().shape())});
    case v1::View::kTranspose:
      if (!view.transpose().has_permutation()) return View(TransposeView{});
      return View(TransposeView{DecodeDims(view.transpose().permutation().values())});
    case v1::View::kBroadcast:
      return View(BroadcastView{DecodeDims(view.broadcast().shape())});
    case v1::View::kNarrow:
      return View(NarrowView{view.narrow().axis(), view.narrow().start(), view.narrow().length()});
    case v1::View::kSlice:
      return View(DecodeSlice(view.slice()));
    case v1::View::kCoordinate:
      return View(SliceView{});  // It moves no element.
    case v1::View::KIND_NOT_SET:
      break;
  }
  return InvalidField(
      field, "it has no kind; set reshape, transpose, broadcast, narrow, slice or coordinate");
}

absl::StatusOr<std::vector<View>> DecodeViews(
    const google::protobuf::RepeatedPtrField<v1::View>& views, std::string_view field) {
  std::vector<View> out;
  for (const v1::View& view : views) {
    const std::string name = absl::StrCat(std::string(field), "[", out.size(), "]");
    TENFOLD_ASSIGN_OR_RETURN(out.emplace_back(), DecodeView(view, name));
  }
  return out;
}

v1::Placement EncodePlacement(const Placement& placement) {
  v1::Placement out;
  EncodeDims(placement.full_shape, *out.mutable_full_shape());
  EncodeDims(placement.origin, *out.mutable_origin());
  return out;
}

Placement DecodePlacement(const v1::Placement& placement) {
  return {DecodeDims(placement.full_shape()), DecodeDims(placement.origin())};
}

}  // namespace tenfold::proto
