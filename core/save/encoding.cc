#include "tenfold/core/save/encoding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "tenfold/core/format/cf.h"
#include "tenfold/core/tensor/gather.h"

namespace tenfold::save {
namespace {

using simd::CeilDiv;

constexpr int64_t kUsualChunkBytes = 4 << 20;
constexpr int64_t kLargeChunkBytes = 16 << 20;
constexpr int64_t kMaxSavedChunkBytes = 1 << 30;
constexpr int64_t kAmpleChunks = 1 << 16;
constexpr int64_t kMaxChunks = 1 << 24;

DType StoredDType(DType dtype, bool has_fill, Format format) {
  if (dtype == DType::kBfloat16 || (dtype == DType::kFloat16 && format == Format::kNetcdf))
    return DType::kFloat32;
  const bool has_no_bools = format == Format::kNetcdf || (format == Format::kZarr && has_fill);
  return dtype == DType::kBool && has_no_bools ? DType::kInt8 : dtype;
}

// Whole chunks of the input, so that each is decoded once, joined from the innermost axis outward.
Dims DefaultChunks(const Dims& shape, int64_t size, const graph::Grain& grain) {
  // An element of a reduction holds its share of the input while it is computed.
  const int64_t usual =
      std::max(kUsualChunkBytes / std::max(size, grain.held_bytes / 4),
               std::min(CeilDiv(ElementCount(shape), kAmpleChunks), kMaxSavedChunkBytes / size));
  Dims chunk;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    chunk.push_back(std::clamp<int64_t>(grain.extents[axis], 1, shape[axis]));
  for (int64_t& extent : chunk) {
    while (extent > 1 && ElementCount(chunk) > std::max(usual, kLargeChunkBytes / size))
      extent = CeilDiv(extent, 2);
  }
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t count = CeilDiv(shape[axis], chunk[axis]);
    const int64_t room = std::max<int64_t>(usual / ElementCount(chunk), 1);
    chunk[axis] = std::min(chunk[axis] * CeilDiv(count, CeilDiv(count, room)), shape[axis]);
  }
  return chunk;
}

// A file without chunks is written in boxes whose runs are long enough to be worth a system call.
Dims LeastRuns(const Dims& shape, int64_t size, const graph::Grain& grain) {
  Dims box(shape.size());
  int64_t wanted = (16 << 10) / size;
  for (size_t axis = shape.size(); axis-- > 0; wanted = CeilDiv(wanted, shape[axis])) {
    const int64_t chunk = std::max<int64_t>(grain.extents[axis], 1);
    box[axis] = chunk >= wanted && wanted < shape[axis]
                    ? 1
                    : std::min(CeilDiv(wanted, chunk) * chunk, shape[axis]);
  }
  return box;
}

absl::StatusOr<Dims> ChooseChunks(const Variable& variable, DType dtype, Format format,
                                  const Context& context) {
  const Array& array = variable.source.array;
  const Dims& shape = array.shape();
  Dims chunks = variable.chunks;
  if (chunks.empty() && ElementCount(shape) <= 1) return Dims(shape.size(), 1);
  if (chunks.empty()) {
    return (format == Format::kNpy ? LeastRuns : DefaultChunks)(
        shape, SizeOf(dtype), engine::PlannedGrain(array, context));
  }
  if (format == Format::kNpy) return InvalidField("chunks", "a .npy file has no chunks");
  if (chunks.size() != shape.size() ||
      std::ranges::any_of(chunks, [](int64_t extent) { return extent < 1 && extent != -1; })) {
    return InvalidField(
        "chunks", absl::StrCat(FormatShape(chunks), " does not suit shape ", FormatShape(shape),
                               "; give each axis a positive extent, or -1 for all of it"));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (chunks[axis] == -1 || chunks[axis] > shape[axis])
      chunks[axis] = std::max<int64_t>(shape[axis], 1);
  }
  if (ElementCount(chunks) > kMaxSavedChunkBytes / SizeOf(dtype)) {
    return InvalidField("chunks",
                        absl::StrCat("a chunk of ", FormatShape(chunks), " is over the limit of ",
                                     kMaxSavedChunkBytes, " bytes"));
  }
  return chunks;
}

Scalar NanOf(DType dtype) {
  return IsComplex(dtype) ? Scalar(std::complex<double>(NAN, NAN)) : Scalar(double{NAN});
}

// The value as the dtype holds it, if it does.
std::optional<Scalar> AsStored(const std::optional<Scalar>& value, DType dtype) {
  const std::optional<Element> element = value ? ToElement(*value, dtype) : std::nullopt;
  return element ? std::optional(LoadScalar(dtype, element->data())) : std::nullopt;
}

}  // namespace

Dims Encoding::chunk_counts() const {
  Dims counts;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    counts.push_back(CeilDiv(shape[axis], chunks[axis]));
  return counts;
}

Scalar Encoding::padding() const { return fill && !is_fill_optional ? *fill : Scalar(int64_t{0}); }

absl::StatusOr<Encoding> ChooseEncoding(const Variable& variable,
                                        const std::optional<Scalar>& usual_fill, Format format,
                                        const Context& context) {
  const Array& array = variable.source.array;
  const LogicalType& type = variable.source.logical_type;
  const bool has_fill = array.may_miss() || variable.fill_value;
  const DType dtype = StoredDType(array.dtype(), has_fill, format);
  if (type.is_text())
    return InvalidField("node", "it holds a file's text; read that, and give it as texts");
  if (IsComplex(dtype) && format == Format::kNetcdf) {
    return InvalidField(
        "node", "NetCDF has no complex numbers; save it as Zarr, or its real and imaginary parts");
  }
  Encoding encoding = {TypeName(type, array.dtype()), dtype, array.shape()};
  if (variable.fill_value) {
    if (type.is_time() || IsComplex(dtype))
      return InvalidField("fill_value", "a missing time is always NaT, and a complex number NaN");
    encoding.fill = AsStored(variable.fill_value, dtype);
    if (!encoding.fill)
      return InvalidField("fill_value", absl::StrCat(FormatScalar(*variable.fill_value), " is no ",
                                                     std::string(NameOf(dtype))));
  } else if (type.is_time()) {
    encoding.fill = kNotATime;
  } else if (!IsInteger(dtype)) {
    encoding.fill = NanOf(dtype);
  } else if (has_fill && format != Format::kNpy) {
    encoding.fill = AsStored(usual_fill, dtype);
    encoding.is_fill_optional = !encoding.fill && array.dtype() != DType::kBool;
    if (!encoding.fill) encoding.fill = format::DefaultFill(dtype);
  }
  encoding.declares_fill = has_fill && format != Format::kNpy;
  encoding.guards_fill =
      encoding.declares_fill && array.may_miss() && !type.is_time() && !IsNan(*encoding.fill);
  TENFOLD_ASSIGN_OR_RETURN(encoding.chunks, ChooseChunks(variable, dtype, format, context));
  if (const int64_t count = ElementCount(encoding.chunk_counts());
      count > kMaxChunks && format != Format::kNpy) {
    return InvalidField(
        "chunks", absl::StrCat("there would be ", count, " chunks, and the limit is ", kMaxChunks));
  }
  return encoding;
}

bool HoldsFill(const Encoding& encoding, std::span<const std::byte> elements) {
  const Element fill = *ToElement(*encoding.fill, encoding.dtype);
  return VisitSize(SizeOf(encoding.dtype), [&]<typename T>(std::type_identity<T>) {
    int64_t count = 0;
    for (size_t at = 0; at < elements.size(); at += sizeof(T))
      count += static_cast<int64_t>(std::memcmp(&elements[at], fill.data(), sizeof(T)) == 0);
    return count > 0;
  });
}

// The outlet's array marks as missing just the elements that cannot be stored.
absl::StatusOr<engine::Outlet> EncodingOutlet(const Array& array, const Encoding& encoding,
                                              const std::string& field, const std::string& name,
                                              TakeStored take) {
  using simd::Function;
  graph::NodePtr values = graph::ValuesOf(array.node());
  // Logic turns any true byte into 1.
  if (values->dtype == DType::kBool) values = graph::Compute(Function::kOr, {values, values});
  values = graph::Cast(values, encoding.dtype);
  const graph::NodePtr missing = graph::MissingOf(array.node());
  graph::NodePtr refused = missing;
  std::string cause =
      "an element is missing, and nothing stands for that among its integers; give a fill_value";
  if (encoding.fill) {
    const graph::NodePtr fill = graph::Filled(*encoding.fill, encoding.dtype, array.shape());
    refused = nullptr;
    if (encoding.guards_fill) {
      TENFOLD_ASSIGN_OR_RETURN(
          const Array is_fill,
          ApplyStep("equal", std::array{Array(values), Array(fill)}, std::nullopt, field));
      refused = is_fill.node();
      if (missing != nullptr)
        refused =
            graph::Compute(Function::kAnd, {refused, graph::Compute(Function::kNot, {missing})});
      cause = "an element is " + FormatScalar(*encoding.fill) +
              ", which stands for a missing one; give a fill_value that no element has, or a wider "
              "dtype";
    }
    if (missing != nullptr) values = graph::Compute(Function::kSelect, {missing, fill, values});
  }
  const auto take_sound =
      [take = std::move(take),
       refusal = InvalidField(field + ".fill_value", Quoted(name) + ": " + cause)](
          const engine::Piece& piece) { return piece.missing.empty() ? take(piece) : refusal; };
  return engine::Outlet{.array = Array(graph::Masked(values, refused)),
                        .take = take_sound,
                        .alignment = encoding.chunks,
                        .padding = ToElement(encoding.padding(), encoding.dtype)};
}

}  // namespace tenfold::save
