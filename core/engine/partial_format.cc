#include "tenfold/core/engine/partial_format.h"

#include <zlib.h>

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "tenfold/core/engine/partial_version1.h"
#include "tenfold/core/tensor/float_modes.h"
#include "tenfold/core/tile/program.h"

// The fields. Stored states depend on these numbers: a new member gets a new one, and its zero has
// to mean what its absence meant.
namespace tenfold::engine {

template <typename Fields>
void Describe(Fields& fields, Scalar& scalar) {
  const auto as = [&]<typename T>(std::type_identity<T>) {
    const T* value = std::get_if<T>(&scalar);
    return std::is_same_v<Fields, FieldWriter> && value != nullptr ? std::optional(*value)
                                                                   : std::nullopt;
  };
  auto signed_value = as(std::type_identity<int64_t>());
  auto unsigned_value = as(std::type_identity<uint64_t>());
  auto real = as(std::type_identity<double>());
  std::optional<double> imag;
  if (const auto complex = as(std::type_identity<std::complex<double>>())) {
    real = complex->real();
    imag = complex->imag();
  }
  fields(1, signed_value);
  fields(2, unsigned_value);
  fields(3, real);
  fields(4, imag);
  if (signed_value) scalar = *signed_value;
  if (unsigned_value) scalar = *unsigned_value;
  if (real) scalar = imag ? Scalar(std::complex(*real, *imag)) : Scalar(*real);
}

template <typename Fields>
void Describe(Fields& fields, MissingSpec& missing) {
  fields(1, missing.nan);
  fields(2, missing.fill_values);
  fields(3, missing.valid_min);
  fields(4, missing.valid_max);
  fields(5, missing.min_count);
}

template <typename Fields>
void Describe(Fields& fields, Quantiles& quantiles) {
  fields(1, quantiles.q);
  fields(2, quantiles.as_list);
  fields(3, quantiles.method);
}

template <typename Fields>
void Describe(Fields& fields, std::pair<double, double>& range) {
  std::optional<double> low = range.first;  // Written even if it is 0, to keep its sign.
  std::optional<double> high = range.second;
  fields(1, low);
  fields(2, high);
  range = {*low, *high};
}

template <typename Fields>
void Describe(Fields& fields, Bins& bins) {
  fields(1, bins.edges);
  fields(2, bins.count);
  fields(3, bins.range);
  fields(4, bins.edge_dtype);
}

template <typename Fields>
void Describe(Fields& fields, Top& top) {
  fields(1, top.k);
  fields(2, top.smallest);
}

template <typename Fields>
void Describe(Fields& fields, ReduceSpec& spec) {
  fields(1, spec.ops);
  fields(2, spec.axes);
  fields(3, spec.keepdims);
  fields(4, spec.dtype);
  fields(5, spec.wrap);
  fields(6, spec.initial);
  fields(7, spec.last);
  fields(8, spec.ddof);
  fields(9, spec.batch_rank);
  fields(10, spec.batch_axes);
  fields(11, spec.missing);
  fields(12, spec.groups);
  fields(13, spec.quantiles);
  fields(14, spec.bins);
  fields(15, spec.top);
  fields(16, spec.min_length);
}

constexpr int kStatesField = 10;
constexpr int kStateBytesField = 3;

template <typename Fields>
void Describe(Fields& fields, SavedState& state) {
  fields(1, state.op);
  fields(2, state.place);
  fields(kStateBytesField, state.bytes);
}

template <typename Fields>
void Describe(Fields& fields, ParsedPartial& partial) {
  PartialHeader& header = partial.header;
  fields(1, header.dtype);
  fields(2, header.roles.second);
  fields(3, header.roles.weights);
  fields(4, header.placement.full_shape);
  fields(5, header.placement.origin);
  fields(6, header.shape);
  fields(7, header.spec);
  fields(8, partial.region_count);
  fields(9, partial.regions);
  fields(kStatesField, partial.states);
  if (header.spec.groups) header.roles.labels = DType::kInt64;  // No state depends on their dtype.
}

namespace {

constexpr std::string_view kMagic = "TFPS";
constexpr char kVersion = 2;

uint32_t Checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

SavedState TagOf(const Program& program, size_t state) {
  for (size_t output = 0; output < program.outputs.size(); ++output) {
    const auto& states = program.outputs[output].states;
    const auto place = static_cast<uint64_t>(std::ranges::find(states, state) - states.begin());
    if (place < states.size()) return {program.plan.outputs[output].op, place};
  }
  return {};
}

bool LoadTaggedStates(const std::vector<SavedState>& saved, const ops::LoadLimits& limits,
                      Accumulator& accumulator) {
  const auto states = accumulator.states();
  for (size_t index = 0; index < states.size(); ++index) {
    const SavedState tag = TagOf(accumulator.program(), index);
    const auto match = std::ranges::find_if(saved, [&](const SavedState& state) {
      return state.op == tag.op && state.place == tag.place;
    });
    if (match == saved.end()) return false;
    std::string_view bytes = match->bytes;
    if (!states[index]->Load(bytes, limits) || !bytes.empty()) return false;
  }
  return saved.size() == states.size();
}

}  // namespace

std::string WritePartial(PartialHeader header, const RegionSet& regions,
                         const Accumulator& accumulator) {
  std::string boxes;
  for (const Region& region : regions.regions()) {
    for (size_t axis = 0; axis < region.shape.size(); ++axis) {
      AppendSigned(region.origin[axis], boxes);
      AppendSigned(region.shape[axis], boxes);
    }
  }
  std::string out = std::string(kMagic) + kVersion;
  FieldWriter fields(out);
  ParsedPartial partial = {kVersion, std::move(header), static_cast<uint64_t>(regions.size()),
                           boxes};
  Describe(fields, partial);
  // States are large, so they write themselves in place.
  for (size_t index = 0; index < accumulator.states().size(); ++index) {
    fields.Delimited(kStatesField, [&] {
      SavedState tag = TagOf(accumulator.program(), index);
      Describe(fields, tag);
      fields.Delimited(kStateBytesField, [&] { accumulator.states()[index]->Save(out); });
    });
  }
  const uint32_t checksum = Checksum(out);
  return std::move(out.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum)));
}

absl::StatusOr<ParsedPartial> ReadPartial(std::string_view bytes) {
  constexpr size_t kBodyStart = kMagic.size() + sizeof(kVersion);
  if (!bytes.starts_with(kMagic) || bytes.size() < kBodyStart + sizeof(uint32_t)) {
    return InvalidField("state", "these bytes are not a Tenfold partial state");
  }
  ParsedPartial parsed = {.version = static_cast<uint8_t>(bytes[kMagic.size()])};
  if (parsed.version < 1 || parsed.version > kVersion) {
    return InvalidField("state", absl::StrCat("format version ", parsed.version,
                                              " is unknown; this build reads 1 to ", +kVersion));
  }
  absl::Status status;
  const std::string_view checked = bytes.substr(0, bytes.size() - sizeof(uint32_t));
  if (ByteReader(bytes.substr(checked.size()), status).Raw<uint32_t>() != Checksum(checked)) {
    return InvalidField("state", "its checksum does not match, so it is truncated or damaged");
  }
  if (parsed.version == 1) {
    ReadVersion1({checked.substr(kBodyStart), status}, parsed);
  } else {
    FieldReader::Read(checked.substr(kBodyStart), status, parsed);
  }
  TENFOLD_RETURN_IF_ERROR(status);
  if (parsed.region_count > RegionSet::kMaxRegions) {
    return MalformedState(absl::StrCat("it lists ", parsed.region_count, " regions; the most is ",
                                       RegionSet::kMaxRegions));
  }
  return parsed;
}

absl::StatusOr<RegionSet> ReadRegions(const ParsedPartial& parsed, const Dims& reduced_shape,
                                      const Context& context) {
  absl::Status status;
  ByteReader in(parsed.regions, status);
  RegionSet regions;
  for (uint64_t i = 0; i < parsed.region_count; ++i) {
    if (i % 256 == 255 && context.check_stop) TENFOLD_RETURN_IF_ERROR(context.check_stop());
    Region region;
    for (const int64_t full_extent : reduced_shape) {
      const int64_t origin = region.origin.emplace_back(in.Signed());
      const int64_t extent = region.shape.emplace_back(in.Signed());
      if (origin < 0 || extent < 1 || extent > full_extent - origin) {
        in.Fail("a region is empty or lies outside the tensor");
      }
    }
    TENFOLD_RETURN_IF_ERROR(status);
    TENFOLD_RETURN_IF_ERROR(regions.Add(std::move(region)));
  }
  if (!in.rest().empty()) return MalformedState("bytes follow its last region");
  return regions;
}

absl::Status ReadStates(const ParsedPartial& parsed, int64_t elements, Accumulator& accumulator) {
  const DefaultFloatEnvironment environment;
  const ops::LoadLimits limits = {elements, accumulator.plan().group_size};
  const bool loaded = parsed.version == 1
                          ? LoadVersion1States(parsed.states[0].bytes, limits, accumulator)
                          : LoadTaggedStates(parsed.states, limits, accumulator);
  TENFOLD_RETURN_IF_ERROR(accumulator.GrowthStatus());
  if (loaded) return absl::OkStatus();
  return InvalidField("state", "its groups hold what no reduction with its spec can produce");
}

}  // namespace tenfold::engine
