// How the arrays of two listings differ.
#pragma once

#include <memory>

#include "tenfold/core/inspect/counterparts.h"
#include "tenfold/core/inspect/inspection.h"

namespace tenfold::inspect {

class Comparer final : public Inspection {
 public:
  // Errors name a field of the API's request.
  static absl::Status Check(const DiffOptions& options);

  // The meter is charged for the report, and for a copy of it. Precondition: the options pass
  // Check.
  static absl::StatusOr<std::unique_ptr<Comparer>> Create(DiffSide a, DiffSide b,
                                                          DiffOptions options, Context context,
                                                          const MemoryMeter& meter = {});

  [[nodiscard]] int64_t elements_to_read() const override;

  // Precondition: every round has run.
  DiffReport Finish();

 private:
  Comparer(DiffOptions options, Context context)
      : Inspection(std::move(context)), options_(std::move(options)) {}

  void AddRow(Counterparts pair);

  [[nodiscard]] size_t row_count() const override { return arrays_.size(); }
  std::unique_ptr<Examination> Begin(size_t row) override;
  void Fail(size_t row, const absl::Status& error) override;

  const DiffOptions options_;
  DiffReport report_;
  std::vector<std::optional<std::pair<Array, Array>>> arrays_;  // For each row that is to be read.
};

}  // namespace tenfold::inspect
