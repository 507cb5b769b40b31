// The result of a reduction inside a graph, held in memory for the later stages that use it.
#pragma once

#include "tenfold/core/graph/reduced.h"
#include "tenfold/core/planner/intermediate.h"
#include "tenfold/core/tile/finisher.h"

namespace tenfold::planner {

class HeldResult final : public Intermediate {
 public:
  explicit HeldResult(std::shared_ptr<const BoundReduction> reduction);

  absl::Status Open() override;
  void Close() override;
  [[nodiscard]] int64_t bytes() const override { return ResultBytes(reduction_->plan); }

  [[nodiscard]] const engine::Program& program() const { return program_; }
  // Precondition: it is open.
  [[nodiscard]] engine::Finisher& finisher() { return *finisher_; }

  // The tensors that will hold a part of it.
  [[nodiscard]] graph::NodePtr ArrayFor(graph::ResultTensor tensor) const;

 private:
  using Bytes = std::shared_ptr<DeferredBytes>;

  const std::shared_ptr<const BoundReduction> reduction_;
  const engine::Program program_;
  std::optional<engine::Finisher> finisher_;
  std::vector<Bytes> values_;  // For each output, as are the indices.
  std::vector<Bytes> indices_;
  Bytes counts_;
  Bytes missing_;
};

}  // namespace tenfold::planner
