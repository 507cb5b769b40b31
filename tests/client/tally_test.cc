#include "client/cli/load/tally.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tenfold::cli {
namespace {

TEST(Histogram, QuantilesAreAtMostOnePercentAboveTheTrueOnes) {
  Histogram histogram;
  for (int i = 1; i <= 10'000; ++i) histogram.Add(Seconds(i * i * 1e-7));
  for (const auto& [name, fraction] : kQuantiles) {
    const double rank = std::round(fraction * 10'000);
    EXPECT_GE(histogram.Quantile(fraction).count(), rank * rank * 1e-7) << name;
    EXPECT_LE(histogram.Quantile(fraction).count(), rank * rank * 1e-7 * 1.011) << name;
  }
}

TEST(Histogram, BinsHoldEveryLatency) {
  Histogram histogram;
  for (const double seconds : {0.001, 0.001, 8.0}) histogram.Add(Seconds(seconds));
  const std::vector<Histogram::Bin> bins = histogram.Bins(12);
  EXPECT_EQ(bins.size(), 12U);
  EXPECT_EQ(bins.front().count, 2);
  EXPECT_EQ(bins.back().count, 1);
  EXPECT_LE(bins.front().from.count(), 0.001);
  EXPECT_GT(bins.back().to.count(), 8);
}

}  // namespace
}  // namespace tenfold::cli
