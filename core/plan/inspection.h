// What Summarize and Compare are asked, and what they report. The members are those of the API's
// messages, and docs/semantics.md defines them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenfold/core/tensor/layout.h"
#include "tenfold/core/tensor/scalar.h"
#include "tenfold/core/tensor/skipped_object.h"

namespace tenfold {

struct ArrayType {
  DType dtype = DType::kFloat32;
  std::string stored_dtype;  // Such as "Q4_K", or else the name of `dtype`.
  Dims shape;
  std::vector<std::string> dims;
};

inline constexpr int kMaxStatsBins = 256;
// The first is the default.
inline constexpr std::array<std::string_view, 13> kStatsSortKeys = {
    "rank", "name",    "size", "min", "max",  "peak",   "mean",
    "std",  "outlier", "nan",  "inf", "zero", "missing"};

struct StatsOptions {
  std::vector<std::string> patterns;  // Only the names that match one, such as "*.weight".
  int bins = 0;
  std::string sort;
  bool reverse = false;
};

struct ArrayStats {
  // Of the finite elements that are not missing.
  struct Figures {
    Scalar min;
    Scalar max;
    Scalar mean;
    double deviation = 0;
    std::optional<double> peak;     // The largest magnitude.
    std::optional<double> outlier;  // That, over the root mean square of the other nonzero ones.
  };

  struct Histogram {
    std::vector<double> edges;
    std::vector<int64_t> counts;
    // Whether an end bin is wider than the others, to reach elements far from the bulk.
    bool wide_first = false;
    bool wide_last = false;
  };

  // The numbers are those of the wire.
  enum class Finding : uint8_t { kNone, kNonfinite, kOutlier, kUnread, kDamaged };

  std::string name;
  std::optional<ArrayType> type;
  Finding finding = Finding::kNone;
  std::string error;  // Why it is unread or damaged.
  int64_t rank = 0;
  std::optional<Figures> figures;
  int64_t nan = 0;
  std::optional<int64_t> infinite;  // Neither is counted in a complex array.
  std::optional<int64_t> zero;
  int64_t missing = 0;
  std::optional<Histogram> histogram;

  [[nodiscard]] bool was_read() const { return finding < Finding::kUnread; }
  [[nodiscard]] bool is_suspect() const {
    return finding != Finding::kNone && finding != Finding::kUnread;
  }
};

struct StatsSummary {
  int64_t arrays = 0;
  int64_t elements = 0;
  int64_t nonfinite = 0;
  int64_t outliers = 0;
  int64_t unread = 0;
  int64_t damaged = 0;
  double outlier_threshold = 0;
  std::vector<std::string> suspects;  // The first ten, by rank.
};

struct StatsReport {
  std::vector<ArrayStats> arrays;
  std::vector<SkippedObject> skipped;
  StatsSummary summary;
};

// Each "*" of the pattern stands for any text, which takes the place of the replacement's.
struct Rename {
  std::string pattern;
  std::string replacement;
};

// Elements agree if |a - b| <= absolute + relative * |b|, as in numpy.isclose.
struct Tolerances {
  double absolute = 0;
  double relative = 0;
};

// The first is the default.
inline constexpr std::array<std::string_view, 5> kDiffSortKeys = {"name", "differing", "largest",
                                                                  "rmse", "relative"};

struct DiffOptions {
  std::vector<std::string> patterns;
  std::vector<Rename> renames;  // Applied in order to the names of both sides.
  Tolerances tolerances;
  std::string sort;
  bool reverse = false;
};

struct ArrayDiff {
  // The numbers are those of the wire.
  enum class Verdict : uint8_t { kSame = 1, kClose, kDiffers, kShape, kOnlyA, kOnlyB, kError };

  struct Figures {
    Scalar largest;
    Dims at;
    double rmse = 0;
    double relative = 0;
    double cosine = 1;
  };

  std::string name;
  std::string name_a;  // Each is empty unless it is another than `name`.
  std::string name_b;
  std::optional<ArrayType> a;
  std::optional<ArrayType> b;
  Verdict verdict = Verdict::kSame;
  std::string error;
  int64_t differing = 0;
  std::optional<Figures> figures;

  [[nodiscard]] bool was_compared() const { return verdict <= Verdict::kDiffers; }
};

struct DiffSummary {
  int64_t arrays = 0;
  int64_t same = 0;
  int64_t close = 0;
  int64_t differs = 0;
  int64_t shape = 0;
  int64_t only_a = 0;
  int64_t only_b = 0;
  int64_t errors = 0;
  int64_t elements = 0;
  int64_t differing = 0;
  std::string worst;  // The array with the largest relative error, if any has one.
  double worst_relative = 0;
};

struct DiffReport {
  std::vector<ArrayDiff> arrays;
  std::vector<SkippedObject> skipped;
  DiffSummary summary;
};

}  // namespace tenfold
