#include "cli/compare/statistics.hpp"

#include <gtest/gtest.h>

#include <random>

namespace trimtab::cli {
namespace {

TEST(Spread, HasTheMedianOfOddAndEvenCounts) {
  EXPECT_EQ(spread_of({7}).median, 7);
  EXPECT_EQ(spread_of({9, 1, 2}).median, 2);
  const Spread spread = spread_of({9, 1, 2, 4});
  EXPECT_EQ(spread.median, 3);
  EXPECT_EQ(spread.least, 1);
  EXPECT_EQ(spread.most, 9);
}

TEST(Change, NeedsThreeRuns) {
  EXPECT_EQ(judge_change({10, 10}, {1, 1}), Change::kTooFewRuns);
  EXPECT_EQ(judge_change({10, 11, 12}, {5, 5.5, 6}), Change::kLower);
  EXPECT_EQ(judge_change({10, 11, 12}, {8, 9, 9.5}), Change::kWithinNoise);
}

TEST(Change, IsSeenPastAColdFirstRun) {
  EXPECT_EQ(judge_change({60, 10, 11, 10, 11}, {7, 8, 7, 8, 7}), Change::kLower);
  EXPECT_EQ(judge_change({60, 10, 11, 10, 11}, {10, 11, 10, 11, 10}), Change::kWithinNoise);
  EXPECT_EQ(judge_change({7, 8, 7, 8}, {10, 11, 10, 11}), Change::kHigher);
}

TEST(Change, UnderOnePercentIsNoise) {
  EXPECT_EQ(judge_change({1000, 1000, 1000, 1000}, {995, 995, 995, 995}), Change::kWithinNoise);
}

TEST(Change, IsSeldomClaimedForNoise) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  std::lognormal_distribution<double> time(0, 0.2);
  constexpr int kTrials = 4000;
  for (const std::size_t runs : {3, 4, 5, 10, 30}) {
    int claims = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      std::vector<double> before(runs);
      std::vector<double> after(runs);
      for (double& value : before) value = time(random);
      for (double& value : after) value = time(random);
      claims += judge_change(before, after) != Change::kWithinNoise ? 1 : 0;
    }
    EXPECT_LT(claims, kTrials * 4 / 100) << runs << " runs";
  }
}

}  // namespace
}  // namespace trimtab::cli
