#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "cli/compare/process_tree.hpp"

namespace trimtab::cli {

/// The peak of a process tree's summed PSS, which counts a shared page once.
class PeakMemory {
 public:
  PeakMemory();

  [[nodiscard]] std::chrono::steady_clock::time_point next_sample() const { return next_sample_; }
  void sample(ProcessTree& tree);

  /// `peak_rss` is the kernel's figure for the largest process. Nothing if samples were too few.
  [[nodiscard]] std::optional<std::uint64_t> peak(std::uint64_t peak_rss) const;

 private:
  std::chrono::steady_clock::time_point next_sample_;
  int samples_ = 0;
  std::uint64_t peak_ = 0;
  std::uint64_t most_shared_ = 0;  ///< The most by which any process's RSS exceeded its PSS.
};

}  // namespace trimtab::cli
