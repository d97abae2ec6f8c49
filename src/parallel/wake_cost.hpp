#pragma once

#include <algorithm>
#include <atomic>

#include "parallel/time.hpp"

namespace trimtab::parallel {

/// The time from deciding to wake a thread until it runs: a running median of real wake-ups. Racing
/// threads may lose a sample.
class WakeCost {
 public:
  [[nodiscard]] Time get() const { return time_.load(std::memory_order_relaxed); }

  void record(Time sample) {
    const int seen = samples_.load(std::memory_order_relaxed);
    if (seen < kSettled) samples_.store(seen + 1, std::memory_order_relaxed);
    const double step = 1 + 3.0 / (seen + 3);
    const Time before = get();
    const Time after = std::clamp(sample, before / step, before * step);
    time_.store(std::clamp(after, kLeast, kMost), std::memory_order_relaxed);
  }

 private:
  /// Until the first wake-up. Typical of a virtual machine.
  static constexpr Time kGuess = 20'000;
  /// A switch of threads alone takes this long.
  static constexpr Time kLeast = 2'000;
  /// A slower thread was waiting for a core, and spinning longer would make that worse.
  static constexpr Time kMost = 60'000;
  /// From then on a sample moves the median by a sixteenth at most.
  static constexpr int kSettled = 45;

  std::atomic<Time> time_ = kGuess;
  std::atomic<int> samples_ = 0;
};

alignas(64) constinit inline WakeCost wake_cost;

}  // namespace trimtab::parallel
