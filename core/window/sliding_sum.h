// The exact sum of a product of factors, for each window of a band.
//
// A product is a few doubles, by Dekker's TwoProduct. Each is cut into slices on fixed grids, or
// levels, which are far enough apart that a window's slices add up without rounding. So an element
// that leaves takes away just what it brought. Infinities and NaN are counted apart. Where a
// product may overflow or underflow, or the levels would be too many, long arithmetic serves.
#pragma once

#include "tenfold/core/aggregate/sum_source.h"
#include "tenfold/core/window/factor.h"

namespace tenfold::window {

class SlidingSum final : public ops::SumSource {
 public:
  using Factors = absl::InlinedVector<const Factor*, 4>;

  static constexpr int kMostLevels = 48;

  // With `is_weighted`, the last factor is a weight, which hides its element where it is 0. The sum
  // starts from the panel's carries.
  SlidingSum(const Panel& panel, Factors factors, bool is_weighted);

  // A band is begun, changed and then summed up. A change adds the lines that the factors have
  // loaded to the windows of `rows` and all later ones, with a sign of 1 or -1.
  void Begin(int64_t rows);
  void Change(Range rows, double sign);
  void SumUp();

  void Read(Range groups, ops::TermBlock& block) const override;
  [[nodiscard]] ops::Real Total(int64_t group) const override;
  // Of the latest window.
  [[nodiscard]] Carry CarryOf(int64_t lane) const;

 private:
  // What Change adds, to elements [first, first + count) of the band.
  struct Run {
    int64_t first;
    int64_t count;
    double sign;
  };

  void ChooseLevels();
  void StartFromCarries();
  // Adds `term` times the factors from `next` on. It has so many digits, below 2^top.
  void AddProducts(const Run& run, const double* term, int digits, int top, size_t next);
  void AddLongProducts(const Run& run);
  void CountSpecials(const Run& run);

  [[nodiscard]] int GridOf(int level) const { return span_.top - (level + 1) * level_bits_; }
  [[nodiscard]] double* Plane(int plane) { return &planes_[plane * capacity_]; }
  [[nodiscard]] const double* Plane(int plane) const { return &planes_[plane * capacity_]; }

  const Panel& panel_;
  Factors factors_;
  bool is_weighted_;
  int64_t capacity_;
  int64_t rows_ = 0;
  BitSpan span_;
  int level_bits_ = 0;
  int levels_ = 0;
  bool is_long_ = false;
  bool has_specials_ = false;
  // A plane has a value for each window of the band. There is one for each level, and with
  // specials, two more that count the infinities of each sign. NaN counts as both.
  int plane_count_ = 0;
  std::vector<double> planes_;
  std::vector<double> latest_;  // The last row of each plane.
  std::vector<double> terms_;
  std::vector<ops::Real> long_totals_;
  std::vector<ops::Real> long_latest_;
};

}  // namespace tenfold::window
