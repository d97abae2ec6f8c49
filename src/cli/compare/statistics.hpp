#pragma once

#include <vector>

namespace trimtab::cli {

struct Spread {
  double median = 0;
  double least = 0;
  double most = 0;
};

/// `values` is not empty.
Spread spread_of(std::vector<double> values);

enum class Change { kLower, kHigher, kWithinNoise, kTooFewRuns };

/// Whether `after` lies below or above `before` by more than chance explains. When nothing has
/// changed, it says so wrongly about one time in forty.
Change judge_change(const std::vector<double>& before, const std::vector<double>& after);

}  // namespace trimtab::cli
