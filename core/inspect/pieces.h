// Reads many arrays, or pairs of them, and hands their elements over a piece at a time.
//
// Tensors in memory or in a local file are cut here. That needs no plan, which would take longer
// than a small tensor does. Chunked arrays go through the planner.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tenfold/core/planner/schedule.h"

namespace tenfold::inspect {

// A box of one array, or the same box of two, in row-major order. The values are aligned, and
// readable for simd::kVectorBytes at least.
struct Piece {
  // The row-major index, in an array of `shape`, of the element at `position` here.
  [[nodiscard]] int64_t IndexOf(int64_t position, const Dims& shape) const;
  // The reverse, or nothing if the element lies outside the box.
  [[nodiscard]] std::optional<int64_t> PositionOf(int64_t index, const Dims& shape) const;

  [[nodiscard]] simd::Tile TileOf(size_t side, Range range) const;
  // A byte for each element, which is nonzero if that is missing. Null if none of them is.
  [[nodiscard]] const uint8_t* MissingIn(size_t side, Range range) const;
  // Cuts it into tiles that fit the first-level cache, and has each prefetched in turn.
  void ForEachTile(absl::FunctionRef<void(Range)> visit) const;

  graph::Box box;
  int64_t count = 0;
  std::array<int64_t, 2> element_bytes = {};
  std::array<const std::byte*, 2> values = {};
  std::array<const uint8_t*, 2> missing = {};  // Null for an array that can have none.
};

class PieceTaker {
 public:
  // One array, or two of one shape. Bools reach Take as the uint8 values 0 and 1.
  explicit PieceTaker(std::initializer_list<Array> arrays);
  virtual ~PieceTaker() = default;

  [[nodiscard]] const graph::Nodes& arrays() const { return arrays_; }
  [[nodiscard]] const Dims& shape() const { return arrays_[0]->shape; }
  [[nodiscard]] bool is_chunked() const { return is_chunked_; }

  // Called from many threads, with each element once. False means that it wants no more.
  virtual bool Take(const Piece& piece) = 0;

 private:
  graph::Nodes arrays_;
  bool is_chunked_;
};

// One pass over the arrays of some takers. They and the context outlive it.
class PieceReader {
 public:
  PieceReader(std::span<PieceTaker* const> takers, const Context& context);
  ~PieceReader();

  // An upper bound on what Run allocates, the takers' scratch memory included.
  [[nodiscard]] int64_t working_bytes() const;

  // How each taker's reading ended. Only chunked arrays are checked for having changed meanwhile.
  absl::StatusOr<std::vector<absl::Status>> Run();

 private:
  class Reading;

  const Context& context_;
  std::vector<std::shared_ptr<Reading>> readings_;
  std::vector<Reading*> planned_;  // In the schedule's order.
  planner::Schedule schedule_;
};

}  // namespace tenfold::inspect
