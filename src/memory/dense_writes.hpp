// For code that is about to write every byte of a large range, which may be fresh memory. Both
// calls take any writable memory, and change only how soon its pages arrive.
#pragma once

#include "os/units.hpp"

namespace trimtab::memory {

/// Call it once, first. If a heap has the range, its whole pages may be huge without earning that.
void expect_writes(Range range);

/// Faults a range in just ahead of one thread's writes, so that the zeroed pages are still in its
/// cache. Small pages come in one call, which takes about half as long as a fault for each.
class PageFetcher {
 public:
  explicit PageFetcher(Range range);

  /// The bytes up to `end` will be written next.
  void reach(Address end) {
    while (!rest_.empty() && rest_.start < end) fetch();
  }

 private:
  void fetch();

  Range rest_;
};

}  // namespace trimtab::memory
