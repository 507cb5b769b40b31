// How the arrays of two files differ, for `tenfold diff`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tenfold/client/client.h"

namespace tenfold::cli {

// An element is close if |a - b| <= absolute + relative * |b|, as in numpy.isclose.
struct Tolerances {
  double absolute = 0;
  double relative = 0;
};

struct ArrayDiff {
  // Of the elements that neither side is missing. Equal infinities, and two NaNs, differ by 0.
  struct Figures {
    Tensor largest;
    Dims place;
    Tensor rmse;
    Tensor cosine;
  };

  std::string name;
  std::optional<TensorInfo> a;
  std::optional<TensorInfo> b;
  absl::Status error;
  int64_t differing = 0;  // Elements that are not close, or that only one side is missing.
  std::optional<Figures> figures;

  // "same", "close", "differs", "shape", "only A", "only B" or "error".
  [[nodiscard]] std::string Verdict() const;
};

struct DiffSide {
  ServerFile file;
  FileContents contents;
};

// One read of each pair of arrays, and one more of B's if that may miss elements.
absl::StatusOr<std::vector<ArrayDiff>> CompareArrays(const Client& client,
                                                     const CallOptions& options, const DiffSide& a,
                                                     const DiffSide& b,
                                                     const Tolerances& tolerances);

}  // namespace tenfold::cli
