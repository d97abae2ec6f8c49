#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "memory/list.hpp"
#include "memory/parking.hpp"
#include "memory/small_bin.hpp"

namespace trimtab::memory {

/// What one thread has freed to one heap, and may take again without the heap's lock.
class ThreadCache {
 public:
  explicit ThreadCache(const void* thread) : thread_(thread) {
    std::span<SmallBlock> unused = slots_;
    for (unsigned size_class = 0; size_class < kClassCount; ++size_class) {
      const std::size_t capacity =
          std::clamp(kStackBytes / kClassSizes[size_class], kFewestSlots, kMostSlots);
      for (BlockStack* stack : {&bins[size_class].ready, &bins[size_class].freed}) {
        stack->use(unused.first(capacity));
        unused = unused.subspan(capacity);
      }
    }
  }

  [[nodiscard]] const void* thread() const { return thread_; }

  void count_large_allocation() {
    large_allocations_.store(large_allocations() + 1, std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t large_allocations() const {
    return large_allocations_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t allocations() const {
    std::uint64_t total = large_allocations();
    for (const SmallBin& bin : bins) total += bin.allocations();
    return total;
  }

  std::array<SmallBin, kClassCount> bins;
  Parking parking;
  Link<ThreadCache> link;

 private:
  // A full cache then holds about 4 MiB, and a trip to the lock brings up to 64 blocks.
  static constexpr std::size_t kStackBytes = 64 * kKiB;
  static constexpr std::size_t kFewestSlots = 4;
  static constexpr std::size_t kMostSlots = BlockStack::kMostSlots;

  const void* thread_;
  std::atomic<std::uint64_t> large_allocations_ = 0;
  // Left uninitialised, so that a thread pays only for the classes that it uses.
  std::array<SmallBlock, 2 * kMostSlots * kClassCount> slots_;
};

}  // namespace trimtab::memory
