// The bytes of a partial result, as docs/partial-format.md describes them. This layer checks the
// framing; what the fields mean is checked by Partial. Thread-safe.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/engine/accumulator.h"
#include "tenfold/core/engine/partial_fields.h"
#include "tenfold/core/engine/partial_regions.h"

namespace tenfold::engine {

// Kept axes are described by the origin and shape, and reduced axes by the regions. For a reduced
// axis the origin is 0, and the shape has the full extent, or 0 if that is open.
struct PartialHeader {
  DType dtype = DType::kFloat32;
  Roles roles;
  Placement placement;
  Dims shape;
  ReduceSpec spec;  // As SpecOf gives it, with every reduced axis listed.
};

// A state is known by the first op that needs it, and its place among that op's states. The counts
// belong to no op.
struct SavedState {
  Op op = Op::kNone;
  uint64_t place = 0;
  std::string_view bytes;
};

// The views point into the parsed bytes.
struct ParsedPartial {
  int version = 0;
  PartialHeader header;
  uint64_t region_count = 0;
  std::string_view regions;
  std::vector<SavedState> states;  // Version 1 has one entry for all.
};

std::string WritePartial(PartialHeader header, const RegionSet& regions,
                         const Accumulator& accumulator);

// The bytes are untrusted. It allocates a few kilobytes, and a copy of any histogram's edges.
absl::StatusOr<ParsedPartial> ReadPartial(std::string_view bytes);

// Checks that the regions are disjoint and lie inside `reduced_shape`.
absl::StatusOr<RegionSet> ReadRegions(const ParsedPartial& parsed, const Dims& reduced_shape,
                                      const Context& context);

// Fills a new accumulator of the header's plan, whose groups have each seen `elements` elements,
// missing ones included.
absl::Status ReadStates(const ParsedPartial& parsed, int64_t elements, Accumulator& accumulator);

}  // namespace tenfold::engine
