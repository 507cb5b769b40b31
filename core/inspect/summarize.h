// The statistics of every array in a listing, and which of those arrays look wrong.
#pragma once

#include <memory>

#include "tenfold/core/inspect/inspection.h"

namespace tenfold::inspect {

class Summarizer final : public Inspection {
 public:
  // Errors name a member of the options.
  static absl::Status Check(const StatsOptions& options);

  // `path` names an array that has no name. The meter is charged for the report, and for a copy
  // of it. Precondition: the options pass Check.
  static absl::StatusOr<std::unique_ptr<Summarizer>> Create(SourceListing listing,
                                                            const std::string& path,
                                                            StatsOptions options, Context context,
                                                            const MemoryMeter& meter = {});

  [[nodiscard]] int64_t elements_to_read() const override;
  std::optional<Round> NextRound() override;

  // Precondition: every round has run.
  StatsReport Finish();

 private:
  Summarizer(StatsOptions options, Context context)
      : Inspection(std::move(context)), options_(std::move(options)) {}

  void AddRow(SourceListing::Entry entry);

  [[nodiscard]] size_t row_count() const override { return arrays_.size(); }
  std::unique_ptr<Examination> Begin(size_t row) override;
  void Fail(size_t row, const absl::Status& error) override;

  const StatsOptions options_;
  StatsReport report_;
  std::vector<std::optional<Array>> arrays_;  // For each row, if it holds numbers.
  std::vector<size_t> complex_rows_;          // Those that have yet to be read.
};

}  // namespace tenfold::inspect
