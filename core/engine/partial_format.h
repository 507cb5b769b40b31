// The bytes of a partial result, as docs/partial-format.md describes them. This layer checks the
// framing; what the fields mean is checked by Partial.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/engine/accumulator.h"
#include "tenfold/core/engine/partial_regions.h"

namespace tenfold {

// Kept axes are described by the origin and shape, and reduced axes by the regions. For a reduced
// axis the origin is 0 and the shape has the full extent.
struct PartialHeader {
  DType dtype = DType::kFloat32;
  Placement placement;
  Dims shape;
  ReduceSpec spec;  // As SpecOf gives it, with every reduced axis listed.
};

// The views point into the parsed bytes.
struct ParsedPartial {
  PartialHeader header;
  int64_t region_count = 0;
  std::string_view regions;  // For ReadRegions.
  std::string_view states;   // For Accumulator::LoadStates.
};

std::string WritePartial(const PartialHeader& header, const std::vector<Region>& regions,
                         const Accumulator& accumulator);

// The bytes are untrusted. It allocates a few kilobytes at most.
absl::StatusOr<ParsedPartial> ReadPartial(std::string_view bytes);

// Checks that the regions are disjoint and lie inside `reduced_shape`.
absl::StatusOr<RegionSet> ReadRegions(const ParsedPartial& parsed, const Dims& reduced_shape);

absl::Status MalformedState(std::string_view cause);

}  // namespace tenfold
