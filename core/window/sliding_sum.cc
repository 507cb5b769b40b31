#include "tenfold/core/window/sliding_sum.h"

#include <bit>
#include <cmath>

#include "tenfold/core/numeric/pair.h"

namespace tenfold::window {
namespace {

using ops::Real;

TENFOLD_VECTORIZED void MultiplyEach(const double* __restrict a, const double* __restrict b,
                                     int64_t count, double* __restrict products,
                                     double* __restrict errors) {
  for (int64_t i = 0; i < count; ++i) products[i] = a[i] * b[i];
  if (errors == nullptr) return;
  for (int64_t i = 0; i < count; ++i) errors[i] = ops::TwoProduct(a[i], b[i]).low;
}

// `rest` may be `terms`.
TENFOLD_VECTORIZED void AddSlices(const double* terms, int64_t count, double rounder, double sign,
                                  double* __restrict plane, double* rest) {
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) {
    const double slice = (terms[i] + rounder) - rounder;
    plane[i] += sign * slice;
    rest[i] = terms[i] - slice;
  }
}

TENFOLD_VECTORIZED void AddDownLanes(double* __restrict plane, int64_t rows, int64_t lanes,
                                     double* __restrict latest) {
  for (int64_t row = 0; row < rows; ++row, plane += lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) plane[lane] = latest[lane] += plane[lane];
  }
}

double SpecialOfCounts(double above, double below) {
  return above > 0 ? (below > 0 ? ops::kNan : HUGE_VAL) : below > 0 ? -HUGE_VAL : 0;
}

}  // namespace

SlidingSum::SlidingSum(const Panel& panel, Factors factors, bool is_weighted)
    : panel_(panel),
      factors_(std::move(factors)),
      is_weighted_(is_weighted),
      capacity_(std::min(panel.band_rows(), panel.width + panel.lines) * panel.lanes +
                ops::kColumnPadding),
      has_specials_(std::ranges::any_of(factors_, &Factor::has_specials) ||
                    std::ranges::any_of(panel.carries,
                                        [](const Carry& carry) { return carry.special != 0; })),
      terms_(2 * factors_.size() * capacity_) {
  ChooseLevels();
  plane_count_ = levels_ + (has_specials_ ? 2 : 0);
  planes_.resize(plane_count_ * capacity_);
  latest_.resize(plane_count_ * panel.lanes);
  if (is_long_) long_latest_.resize(panel.lanes);
  StartFromCarries();
}

void SlidingSum::ChooseLevels() {
  constexpr int kHighestTop = 960;
  BitSpan partial;  // It encloses the product of any of the factors.
  uint64_t terms = panel_.depth() + 2;
  for (const Factor* factor : factors_) {
    span_ = {span_.top + factor->span().top, span_.low + factor->span().low};
    partial.top += std::max(factor->span().top, 0);
    partial.low += std::min(factor->span().low, 0);
    terms *= factor->pieces();
  }
  terms <<= factors_.size() - 1;
  for (const Carry& carry : panel_.carries) {
    if (carry.total.sign() == 0) continue;
    span_ = {std::max(span_.top, static_cast<int>(carry.total.Top())),
             std::min(span_.low, carry.low)};
  }
  level_bits_ = 53 - static_cast<int>(std::bit_width(terms));
  levels_ = std::max(static_cast<int>(simd::CeilDiv(span_.top - span_.low, level_bits_)), 1);
  is_long_ = levels_ > kMostLevels || std::max(partial.top, span_.top) > kHighestTop ||
             partial.low < -1074;
  if (is_long_) levels_ = 2;
}

void SlidingSum::StartFromCarries() {
  for (int64_t lane = 0; lane < std::ssize(panel_.carries); ++lane) {
    const Carry& carry = panel_.carries[lane];
    const auto latest = [&](int plane) -> double& { return latest_[plane * panel_.lanes + lane]; };
    if (carry.special != 0) {
      latest(levels_) = carry.special < 0 ? 0 : 1;
      latest(levels_ + 1) = carry.special > 0 ? 0 : 1;
    }
    Real rest = carry.total;
    if (is_long_) long_latest_[lane] = rest;
    for (int level = 0; !is_long_ && rest.sign() != 0; ++level) {
      latest(level) = rest.RoundedAt(GridOf(level)).ToDouble();
      rest = rest - Real::OfDouble(latest(level));
    }
  }
}

void SlidingSum::Begin(int64_t rows) {
  rows_ = rows;
  for (int plane = 0; plane < plane_count_; ++plane) {
    std::fill_n(Plane(plane), rows * panel_.lanes, 0.0);
  }
  if (is_long_) long_totals_.assign(rows * panel_.lanes, Real());
}

void SlidingSum::Change(Range rows, double sign) {
  const Run run = {rows.first * panel_.lanes, rows.count * panel_.lanes, sign};
  if (has_specials_) CountSpecials(run);
  if (is_long_) return AddLongProducts(run);
  const Factor& first = *factors_[0];
  for (int piece = 0; piece < first.pieces(); ++piece) {
    AddProducts(run, first.piece(piece), first.digits(), first.span().top, 1);
  }
}

void SlidingSum::AddProducts(const Run& run, const double* term, int digits, int top, size_t next) {
  if (next == factors_.size()) {
    for (int level = 0; level < levels_; ++level) {
      if (GridOf(level) > top + 1) continue;
      const double rounder = level + 1 < levels_ ? std::ldexp(1.5, GridOf(level) + 52) : 0;
      AddSlices(term, run.count, rounder, run.sign, Plane(level) + run.first, terms_.data());
      term = terms_.data();
    }
    return;
  }
  const Factor& factor = *factors_[next];
  digits += factor.digits();
  top += factor.span().top;
  double* products = &terms_[2 * next * capacity_];
  double* errors = digits > 53 ? products + capacity_ : nullptr;
  for (int piece = 0; piece < factor.pieces(); ++piece) {
    MultiplyEach(term, factor.piece(piece), run.count, products, errors);
    AddProducts(run, products, std::min(digits, 53), top, next + 1);
    if (errors != nullptr) AddProducts(run, errors, digits - 53, top - 53, next + 1);
  }
}

void SlidingSum::AddLongProducts(const Run& run) {
  for (int64_t i = 0; i < run.count; ++i) {
    Real product = Real::OfDouble(run.sign);
    for (const Factor* factor : factors_) {
      Real element = Real::OfDouble(factor->piece(0)[i]);
      if (factor->pieces() == 2) element = element + Real::OfDouble(factor->piece(1)[i]);
      product = product * element;
    }
    long_totals_[run.first + i] = long_totals_[run.first + i] + product;
  }
}

void SlidingSum::CountSpecials(const Run& run) {
  for (int64_t i = 0; i < run.count; ++i) {
    const auto is_finite = [i](const Factor* factor) {
      return std::isfinite(factor->rounded()[i]);
    };
    if (std::ranges::all_of(factors_, is_finite)) continue;
    if (is_weighted_ && factors_.back()->rounded()[i] == 0) continue;
    double product = HUGE_VAL;  // So that no finite factors underflow.
    for (const Factor* factor : factors_) product *= factor->rounded()[i];
    Plane(levels_)[run.first + i] += product < 0 ? 0 : run.sign;
    Plane(levels_ + 1)[run.first + i] += product > 0 ? 0 : run.sign;
  }
}

void SlidingSum::SumUp() {
  const int64_t lanes = panel_.lanes;
  for (int plane = 0; plane < plane_count_; ++plane) {
    AddDownLanes(Plane(plane), rows_, lanes, &latest_[plane * lanes]);
  }
  for (int64_t i = 0; is_long_ && i < rows_ * lanes; ++i) {
    long_totals_[i] = long_latest_[i % lanes] = long_latest_[i % lanes] + long_totals_[i];
    Plane(1)[i] = HUGE_VAL;  // That is how a SumSource says that its columns cannot hold a sum.
  }
  for (int64_t i = 0; has_specials_ && i < rows_ * lanes; ++i) {
    const double special = SpecialOfCounts(Plane(levels_)[i], Plane(levels_ + 1)[i]);
    for (int level = 0; special != 0 && level < levels_; ++level) {
      Plane(level)[i] = level == 0 ? special : 0;
    }
  }
}

void SlidingSum::Read(Range groups, ops::TermBlock& block) const {
  for (int level = 0; level < levels_; ++level)
    block.columns.push_back(Plane(level) + groups.first);
}

Real SlidingSum::Total(int64_t group) const {
  if (is_long_) return long_totals_[group];
  Real total;
  for (int level = 0; level < levels_; ++level) total = total + Real::OfDouble(Plane(level)[group]);
  return total;
}

Carry SlidingSum::CarryOf(int64_t lane) const {
  const auto latest = [&](int plane) { return latest_[plane * panel_.lanes + lane]; };
  Carry carry = {.total = is_long_ ? long_latest_[lane] : Real(), .low = span_.low};
  for (int level = 0; level < levels_; ++level) {
    carry.total = carry.total + Real::OfDouble(latest(level));
  }
  if (has_specials_) carry.special = SpecialOfCounts(latest(levels_), latest(levels_ + 1));
  return carry;
}

}  // namespace tenfold::window
