// How an array's elements are stored: their dtype, what stands for a missing one, and their chunks.
#pragma once

#include "tenfold/core/engine/outflow.h"
#include "tenfold/core/save/request.h"

namespace tenfold::save {

struct Encoding {
  [[nodiscard]] Dims chunk_counts() const;  // Along each axis.
  // What a chunk holds where no element is.
  [[nodiscard]] Scalar padding() const;

  std::string given_type;  // As TypeName has it.
  DType dtype = DType::kFloat32;
  Dims shape;
  Dims chunks;
  std::optional<Scalar>
      fill;  // What a missing element becomes. If there is none, that is an error.
  bool declares_fill = false;  // As _FillValue.
  bool guards_fill = false;    // Whether it is an error for any other element to equal it.
  // Nobody chose the fill, so it need not be declared unless an element turns out to be missing.
  bool is_fill_optional = false;
};

// `usual_fill` is that of the file which the array came from. Errors name a member of a variable.
absl::StatusOr<Encoding> ChooseEncoding(const Variable& variable,
                                        const std::optional<Scalar>& usual_fill, Format format,
                                        const Context& context);

// Whether any of these stored elements is the fill. Precondition: it is optional.
bool HoldsFill(const Encoding& encoding, std::span<const std::byte> elements);

// Takes the elements as they are stored, in whole chunks unless the format has none. `field` and
// `name` are for errors.
using TakeStored = std::function<absl::Status(const engine::Piece&)>;
absl::StatusOr<engine::Outlet> EncodingOutlet(const Array& array, const Encoding& encoding,
                                              const std::string& field, const std::string& name,
                                              TakeStored take);

}  // namespace tenfold::save
