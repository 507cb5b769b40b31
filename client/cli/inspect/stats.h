// The figures that `tenfold stats` shows for each array.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tenfold/client/client.h"

namespace tenfold::cli {

struct ArrayStats {
  // Of the finite elements that are not missing.
  struct Figures {
    Tensor min;
    Tensor max;
    Tensor mean;
    Tensor deviation;
  };

  std::string name;
  std::optional<TensorInfo> info;  // Absent if the file says that it cannot be read.
  absl::Status error;
  std::optional<Figures> figures;
  int64_t nan = 0;
  int64_t infinite = 0;
  int64_t zero = 0;
  int64_t missing = 0;
  std::optional<Output> histogram;
};

// One read of each array gives its figures and counts. Its range is then known, and a second read
// counts the `bins`, if there are any.
absl::StatusOr<std::vector<ArrayStats>> MeasureArrays(const Client& client,
                                                      const CallOptions& options,
                                                      const ServerFile& file,
                                                      const FileContents& contents, int64_t bins);

// The cells from "min" to "missing". Precondition: the array has no error.
std::vector<std::string> FigureCells(const ArrayStats& array);

std::string StatsPage(const std::string& path, std::span<const ArrayStats> arrays);

}  // namespace tenfold::cli
