#include "cli/compare/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace trimtab::cli {
namespace {

/// Less than this is within what sampling the memory may itself cost.
constexpr double kLeastChange = 0.01;
/// In standard deviations: four runs a side reach it just when they do not overlap.
constexpr double kLeastScore = 2.3;

/// The Mann-Whitney statistic as a standard score. Ranks do not mind one slow, cold first run.
double rank_score(const std::vector<double>& before, const std::vector<double>& after) {
  double lead = 0;
  for (const double one : before) {
    for (const double other : after) lead += other > one ? 0.5 : other < one ? -0.5 : 0;
  }
  const auto pairs = static_cast<double>(before.size() * after.size());
  return lead / std::sqrt(pairs * static_cast<double>(before.size() + after.size() + 1) / 12);
}

/// Three runs a side fall apart by chance one time in ten, so ranks alone prove nothing.
bool lie_far_apart(const Spread& one, const Spread& other) {
  const double gap = std::max(one.least - other.most, other.least - one.most);
  return gap > std::max(one.most - one.least, other.most - other.least);
}

}  // namespace

Spread spread_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  const double median = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
  return {median, values.front(), values.back()};
}

Change judge_change(const std::vector<double>& before, const std::vector<double>& after) {
  const std::size_t runs = std::min(before.size(), after.size());
  if (runs < 3) return Change::kTooFewRuns;
  const Spread old = spread_of(before);
  const Spread now = spread_of(after);
  const double change = now.median - old.median;
  if (std::abs(change) <= kLeastChange * old.median) return Change::kWithinNoise;
  const bool clear = runs == 3 ? lie_far_apart(old, now)
                               : rank_score(before, after) * (change > 0 ? 1 : -1) >= kLeastScore;
  if (!clear) return Change::kWithinNoise;
  return change < 0 ? Change::kLower : Change::kHigher;
}

}  // namespace trimtab::cli
