// Where the elements of an array go, a block at a time: into a caller's tensor, or into a decoded
// copy that later stages read.
#pragma once

#include "tenfold/core/graph/source.h"
#include "tenfold/core/planner/intermediate.h"

namespace tenfold::planner {

class ElementSink {
 public:
  virtual ~ElementSink() = default;

  // Called from many threads, for boxes that do not overlap. `block` has no windows.
  virtual absl::Status Write(const graph::Box& box, const graph::NodePtr& block, bool wrap) = 0;
  // For a sink whose reader has several arrays: the same box of each.
  virtual absl::Status WriteAll(const graph::Box& box, std::span<const graph::NodePtr> blocks,
                                bool wrap) {
    return Write(box, blocks[0], wrap);
  }

  // The memory that a box goes to, if it has any. It names no source.
  virtual graph::Destination DestinationOf(const graph::Box& /*box*/) { return {}; }

  // Smaller blocks would be written in pieces that are too small.
  [[nodiscard]] virtual int64_t least_block_bytes() const { return 0; }
  // If not empty, every block must begin at a multiple of these, as one of whole chunks does.
  [[nodiscard]] virtual Dims alignment() const { return {}; }
  // What Write takes while it runs, and what it leaves waiting for a slow reader.
  [[nodiscard]] virtual int64_t working_bytes() const { return 0; }
  [[nodiscard]] virtual int64_t QueuedBytes(const Dims& /*block*/) const { return 0; }
};

// Writes in row-major order. `missing` may be null. The tensors outlive the sink.
std::shared_ptr<ElementSink> SinkInto(Tensor& values, Tensor* missing);

class DecodedCopy : public Intermediate, public ElementSink {
 public:
  // Stands for the original. It may be read once every block has been written.
  [[nodiscard]] virtual graph::NodePtr array() = 0;
  [[nodiscard]] int64_t bytes() const override { return bytes_; }

  // Of the values, and of the mask if there is one.
  static int64_t BytesOf(const graph::NodePtr& array);

 protected:
  explicit DecodedCopy(const graph::NodePtr& like) : bytes_(BytesOf(like)) {}

 private:
  int64_t bytes_;
};

// In memory, with the axes nested in `order`, outermost first.
std::shared_ptr<DecodedCopy> HeldCopy(const graph::NodePtr& like, const Dims& order);
// In a file of `directory` that has no name, so that it goes when the process does. It is read in
// chunks of `chunk_shape`, or without that in the blocks that AddCuts announces.
std::shared_ptr<DecodedCopy> SpilledCopy(const graph::NodePtr& like, std::string_view directory,
                                         const Dims& chunk_shape = {});
// Whether there is a directory, and that many bytes would leave a fifth of its free space to
// others.
bool HasRoomToSpill(std::string_view directory, int64_t bytes);

}  // namespace tenfold::planner
