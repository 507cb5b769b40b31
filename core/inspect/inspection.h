// Goes through the arrays of a file, or the pairs of two files, in rounds. A round is one pass over
// some of them. It says what memory it takes before it runs, so that a server can admit it.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "tenfold/core/inspect/pieces.h"
#include "tenfold/core/plan/inspection.h"
#include "tenfold/core/source/source.h"

namespace tenfold::inspect {

// The work on one array or pair.
class Examination : public PieceTaker {
 public:
  using PieceTaker::PieceTaker;

  // Called after each pass that met no error. Returns whether it needs another.
  virtual bool Conclude() = 0;
};

struct Round {
  int64_t working_bytes = 0;
  std::function<absl::Status()> run;  // An error ends the inspection.
};

// One thread at a time may use it.
class Inspection {
 public:
  Inspection(const Inspection&) = delete;
  Inspection& operator=(const Inspection&) = delete;
  virtual ~Inspection() = default;

  // About how many elements the context's on_progress will be told of.
  [[nodiscard]] virtual int64_t elements_to_read() const = 0;

  // Nothing once all is read. Precondition: the round before has run.
  virtual std::optional<Round> NextRound();

 protected:
  explicit Inspection(Context context) : context_(std::move(context)) {}

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] absl::Status CheckStop() const {
    return context_.check_stop ? context_.check_stop() : absl::OkStatus();
  }

  [[nodiscard]] virtual size_t row_count() const = 0;
  // Null if the row has nothing to read.
  virtual std::unique_ptr<Examination> Begin(size_t row) = 0;
  // Many threads may call it at once, for different rows.
  virtual void Fail(size_t row, const absl::Status& error) = 0;

  // Gives an error to its row, unless it says nothing about the array. That one it returns.
  absl::Status Settle(size_t row, const absl::Status& status);

  // Moves the listing's skipped objects that the patterns choose onto `chosen`.
  absl::Status ChooseSkipped(SourceListing& listing, std::span<const std::string> patterns,
                             std::vector<SkippedObject>& chosen) const;

 private:
  struct Open {
    size_t row;
    std::unique_ptr<Examination> examination;
  };

  void OpenMore();
  absl::Status RunPass();
  absl::Status CheckSources();

  const Context context_;
  size_t next_row_ = 0;
  std::vector<Open> open_;
  std::optional<PieceReader> reader_;
  // Arrays that were read without the executor, which would have checked them for changes.
  std::vector<std::pair<size_t, graph::Nodes>> unchecked_;
};

ArrayType TypeOf(const OpenedArray& opened);

// What an array's part of a report takes, with a copy of it and without a histogram.
int64_t RowBytes(const SourceListing::Entry& entry);

absl::Status NoArrayMatches();

// The position of `key` among the keys, where "" is the first. Errors name "sort".
absl::StatusOr<size_t> FindSortKey(const std::string& key, std::span<const std::string_view> keys);

// Puts the rows with the largest figures first, and NaN before those. Ties keep their order.
template <typename Row, typename Figure>
void SortLargestFirst(std::vector<Row>& rows, const Figure& figure_of) {
  std::vector<std::tuple<bool, double, size_t>> order;
  order.reserve(rows.size());
  for (const Row& row : rows) {
    const double figure = figure_of(row);
    order.emplace_back(!std::isnan(figure), std::isnan(figure) ? 0 : -figure, order.size());
  }
  std::ranges::sort(order);
  std::vector<Row> sorted;
  sorted.reserve(rows.size());
  for (const auto& place : order) sorted.push_back(std::move(rows[std::get<size_t>(place)]));
  rows = std::move(sorted);
}

}  // namespace tenfold::inspect
