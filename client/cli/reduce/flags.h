// What `tenfold reduce` is asked to do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/connection.h"
#include "client/cli/files.h"

namespace tenfold::cli {

// One of the ops as the user named it. "p5" and "p95" are entries of one quantile op.
struct NamedResult {
  std::string name;
  Op op;
  std::optional<int64_t> quantile;  // Its place in the spec's list.
};

struct ReduceFlags {
  Connection connection;

  FileFlags input;
  std::string array_name;
  std::optional<DType> input_dtype;
  std::optional<RawFormat> raw;
  bool big_endian = false;
  std::vector<Selector> selectors;  // They apply before the views.
  std::vector<View> views;

  // Each is empty, a literal, FILE, FILE::NAME or ::NAME. Weights and labels may be a rule.
  std::string mask;
  std::string second;
  std::string weights;
  std::string labels;
  bool by_position = false;

  std::vector<NamedResult> results;
  ReduceSpec spec;
  std::vector<std::string> axis_names;
  std::vector<double> percentiles;
  size_t method = 0;
  bool skip_nan = false;
  bool smallest = false;

  std::string output;
  bool json = false;

  // Whether the output is a NetCDF file or a Zarr store.
  [[nodiscard]] bool saves_labels() const;

  void AddTo(Command& command);
  // Puts together what several flags say.
  absl::Status Settle();
};

}  // namespace tenfold::cli
