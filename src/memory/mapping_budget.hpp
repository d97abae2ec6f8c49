#pragma once

#include <cstddef>

#include "os/machine.hpp"

namespace trimtab::memory {

/// Each moved page may stay a mapping of its own, and a process may have only so many. This keeps
/// moves from using the last quarter of them, which the program and plain growth may need.
class MappingBudget {
 public:
  [[nodiscard]] bool spend() {
    if (calls_to_recount_ == 0) recount();
    --calls_to_recount_;
    return allowed_;
  }

  /// A call has failed, perhaps because the program has made many mappings since the last count.
  void doubt() {
    if (allowed_) calls_to_recount_ = 0;
  }

 private:
  // A move splits up to two mappings at each end, and some of those join again.
  static constexpr std::size_t kMappingsPerMove = 4;
  // Counting takes up to 20 ms near the limit. A refused move costs 0.2 ms in faults anyway.
  static constexpr std::size_t kFewestCallsBetweenCounts = 256;

  void recount() {
    constexpr std::size_t kUsualLimit = 65530;
    const std::size_t limit = os::read_mapping_limit().value_or(kUsualLimit) / 4 * 3;
    const std::size_t used = os::count_mappings().value_or(0);
    const std::size_t moves = used < limit ? (limit - used) / kMappingsPerMove : 0;
    allowed_ = moves >= kFewestCallsBetweenCounts;
    calls_to_recount_ = allowed_ ? moves : kFewestCallsBetweenCounts;
  }

  std::size_t calls_to_recount_ = 0;
  bool allowed_ = false;
};

}  // namespace trimtab::memory
