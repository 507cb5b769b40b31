#include "tenfold/core/engine/partial_format.h"

#include <zlib.h>

#include <bit>
#include <optional>
#include <span>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"

namespace tenfold {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "TFPS";
constexpr uint8_t kVersion = 1;

enum Flag : uint8_t {
  kKeepdims = 1,
  kWrap = 2,
  kLast = 4,
  kMissing = 8,
  kNanIsMissing = 16,
};

enum class ScalarTag : uint8_t { kAbsent, kSigned, kUnsigned, kFloat, kComplex };

uint32_t Checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

struct Writer {
  template <typename T>
  void Raw(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  void Int(int64_t value) {
    uint64_t zigzag = (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
    for (; zigzag >= 0x80; zigzag >>= 7) Raw(static_cast<uint8_t>(zigzag | 0x80));
    Raw(static_cast<uint8_t>(zigzag));
  }

  void List(const Dims& values) {
    Int(std::ssize(values));
    for (const int64_t value : values) Int(value);
  }

  void Number(const std::optional<Scalar>& value) {
    Raw(static_cast<uint8_t>(value ? value->index() + 1 : 0));
    if (value) std::visit([this](auto number) { Raw(number); }, *value);
  }

  std::string bytes;
};

// After the first malformed field it yields zeros, so callers check once, at the end.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] const absl::Status& status() const { return status_; }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  void Fail(std::string_view cause) {
    if (status_.ok()) status_ = MalformedState(cause);
    rest_ = {};
  }

  std::string_view Bytes(int64_t length) {
    if (length < 0 || length > std::ssize(rest_)) {
      Fail("it ends in the middle of a field");
      return {};
    }
    const std::string_view bytes = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return bytes;
  }

  template <typename T>
  T Raw() {
    T value{};
    Bytes(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

  int64_t Int() {
    uint64_t zigzag = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = Raw<uint8_t>();
      if (shift == 63 && byte > 1) break;
      zigzag |= (byte & 0x7f) << shift;
      if (byte < 0x80) return static_cast<int64_t>((zigzag >> 1) ^ (0 - (zigzag & 1)));
    }
    Fail("an integer has more than 64 bits");
    return 0;
  }

  int64_t Count(int64_t most, const char* what) {
    const int64_t count = Int();
    if (count >= 0 && count <= most) return count;
    Fail(absl::StrCat("it lists ", count, " ", what, "; the most is ", most));
    return 0;
  }

  Dims List() {
    Dims values(Count(kMaxRank, "axes"));
    for (int64_t& value : values) value = Int();
    return values;
  }

  std::optional<Scalar> Number() {
    switch (Raw<ScalarTag>()) {
      case ScalarTag::kAbsent:
        return std::nullopt;
      case ScalarTag::kSigned:
        return Raw<int64_t>();
      case ScalarTag::kUnsigned:
        return Raw<uint64_t>();
      case ScalarTag::kFloat:
        return Raw<double>();
      case ScalarTag::kComplex: {
        const auto real = Raw<double>();
        return std::complex<double>(real, Raw<double>());
      }
    }
    Fail("a number has an unknown tag");
    return std::nullopt;
  }

  // An enumerator numbered from 1 to `count`, or 0 for none.
  template <typename Enum>
  std::optional<Enum> Enumerator(size_t count, const char* what) {
    const int number = Raw<uint8_t>();
    if (std::cmp_greater(number, count)) Fail(absl::StrCat(what, " ", number, " is unknown"));
    if (number == 0 || !status_.ok()) return std::nullopt;
    return static_cast<Enum>(number);
  }

  template <typename T>
  void Require(std::optional<T> value, const char* what, T& out) {
    if (!value) return Fail(absl::StrCat(what, " is absent"));
    out = *value;
  }

 private:
  std::string_view rest_;
  absl::Status status_;
};

void WriteSpec(const ReduceSpec& spec, Writer& out) {
  out.Int(std::ssize(spec.ops));
  for (const Op op : spec.ops) out.Raw(op);
  out.Raw(static_cast<uint8_t>((spec.keepdims ? kKeepdims : 0) | (spec.wrap ? kWrap : 0) |
                               (spec.last ? kLast : 0) | (spec.missing ? kMissing : 0) |
                               (spec.missing && spec.missing->nan ? kNanIsMissing : 0)));
  out.List(*spec.axes);
  out.Int(spec.batch_rank);
  out.List(spec.batch_axes);
  out.Raw<uint8_t>(spec.dtype ? static_cast<uint8_t>(*spec.dtype) : 0);
  out.Int(static_cast<int64_t>(spec.ddof));
  out.Number(spec.initial);
  if (!spec.missing) return;
  out.Int(spec.missing->min_count);
  out.Number(spec.missing->valid_min);
  out.Number(spec.missing->valid_max);
  out.Int(std::ssize(spec.missing->fill_values));
  for (const Scalar& value : spec.missing->fill_values) out.Number(value);
}

ReduceSpec ReadSpec(Reader& in) {
  ReduceSpec spec;
  spec.ops.resize(in.Count(std::ssize(AllOps()), "ops"));
  for (Op& op : spec.ops) in.Require(in.Enumerator<Op>(AllOps().size(), "op"), "an op", op);
  const auto flags = in.Raw<uint8_t>();
  if (flags >= 2 * kNanIsMissing) in.Fail("its spec has an unknown flag");
  spec.keepdims = (flags & kKeepdims) != 0;
  spec.wrap = (flags & kWrap) != 0;
  spec.last = (flags & kLast) != 0;
  spec.axes = in.List();
  spec.batch_rank = in.Int();
  spec.batch_axes = in.List();
  spec.dtype = in.Enumerator<DType>(kDTypes.size(), "dtype");
  spec.ddof = static_cast<double>(in.Int());
  spec.initial = in.Number();
  if ((flags & kMissing) == 0) return spec;
  MissingSpec& missing = spec.missing.emplace();
  missing.nan = (flags & kNanIsMissing) != 0;
  missing.min_count = in.Int();
  missing.valid_min = in.Number();
  missing.valid_max = in.Number();
  missing.fill_values.resize(in.Count(kMaxFillValues, "fill values"));
  for (Scalar& value : missing.fill_values) in.Require(in.Number(), "a fill value", value);
  return spec;
}

// Checks the magic number, version and checksum, and returns what lies between them.
absl::StatusOr<std::string_view> BodyOf(std::string_view bytes) {
  constexpr size_t kBodyStart = kMagic.size() + sizeof(kVersion);
  if (!bytes.starts_with(kMagic) || bytes.size() < kBodyStart + sizeof(uint32_t)) {
    return InvalidField("state", "these bytes are not a Tenfold partial state");
  }
  if (const int version = static_cast<uint8_t>(bytes[kMagic.size()]); version != kVersion) {
    return InvalidField("state", absl::StrCat("format version ", version,
                                              " is unknown; this build reads version ", +kVersion));
  }
  const std::string_view checked = bytes.substr(0, bytes.size() - sizeof(uint32_t));
  if (Reader(bytes.substr(checked.size())).Raw<uint32_t>() != Checksum(checked)) {
    return InvalidField("state", "its checksum does not match, so it is truncated or damaged");
  }
  return checked.substr(kBodyStart);
}

}  // namespace

absl::Status MalformedState(std::string_view cause) {
  return InvalidField("state", "it is malformed: " + std::string(cause));
}

std::string WritePartial(const PartialHeader& header, const std::vector<Region>& regions,
                         const Accumulator& accumulator) {
  Writer out{std::string(kMagic)};
  out.Raw(kVersion);
  out.Raw(header.dtype);
  out.List(header.placement.full_shape);
  out.List(header.placement.origin);
  out.List(header.shape);
  WriteSpec(header.spec, out);

  Writer boxes;
  for (const Region& region : regions) {
    for (size_t axis = 0; axis < region.shape.size(); ++axis) {
      boxes.Int(region.origin[axis]);
      boxes.Int(region.shape[axis]);
    }
  }
  out.Int(std::ssize(regions));
  out.Int(std::ssize(boxes.bytes));
  out.bytes += boxes.bytes;

  accumulator.SaveStates(out.bytes);
  out.Raw(Checksum(out.bytes));
  return std::move(out.bytes);
}

absl::StatusOr<ParsedPartial> ReadPartial(std::string_view bytes) {
  TENFOLD_ASSIGN_OR_RETURN(const std::string_view body, BodyOf(bytes));
  Reader in(body);
  ParsedPartial parsed;
  PartialHeader& header = parsed.header;
  in.Require(in.Enumerator<DType>(kDTypes.size(), "dtype"), "the dtype", header.dtype);
  header.placement.full_shape = in.List();
  header.placement.origin = in.List();
  header.shape = in.List();
  header.spec = ReadSpec(in);
  parsed.region_count = in.Count(RegionSet::kMaxRegions, "regions");
  parsed.regions = in.Bytes(in.Int());
  parsed.states = in.rest();
  TENFOLD_RETURN_IF_ERROR(in.status());
  return parsed;
}

absl::StatusOr<RegionSet> ReadRegions(const ParsedPartial& parsed, const Dims& reduced_shape) {
  Reader in(parsed.regions);
  RegionSet regions;
  for (int64_t i = 0; i < parsed.region_count; ++i) {
    Region region;
    for (const int64_t full_extent : reduced_shape) {
      const int64_t origin = region.origin.emplace_back(in.Int());
      const int64_t extent = region.shape.emplace_back(in.Int());
      if (origin < 0 || extent < 1 || extent > full_extent - origin) {
        in.Fail("a region is empty or lies outside the tensor");
      }
    }
    TENFOLD_RETURN_IF_ERROR(in.status());
    TENFOLD_RETURN_IF_ERROR(regions.Add(std::move(region)));
  }
  if (!in.rest().empty()) return MalformedState("bytes follow its last region");
  return regions;
}

}  // namespace tenfold
