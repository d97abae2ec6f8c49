#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "memory/list.hpp"
#include "memory/run.hpp"
#include "memory/slab.hpp"

namespace trimtab::memory {

/// What one thread has freed to one heap and may take again without the heap's lock.
///
/// Only that thread touches its small blocks. Its large ones are *parked*: any holder of the lock
/// may take them, so they never make the heap grow.
class ThreadCache {
 public:
  static constexpr std::size_t kParkingSlots = 4;

  explicit ThreadCache(const void* thread) : thread_(thread) {
    for (unsigned size_class = 0; size_class < kClassCount; ++size_class) {
      bins_[size_class].capacity = std::clamp(kBinBytes / kClassSizes[size_class], 4U, kBinSlots);
    }
  }

  [[nodiscard]] const void* thread() const { return thread_; }

  [[nodiscard]] void* pop(unsigned size_class) {
    Bin& bin = bins_[size_class];
    const std::uint32_t count = bin.count.load(std::memory_order_relaxed);
    if (count == 0) return nullptr;
    bin.count.store(count - 1, std::memory_order_relaxed);
    const SmallBlock block = slots_[size_class][count - 1];
    // Ordered like the store in `push`, so that a forked child finds no block both here and live.
    block.live->store(true, std::memory_order_release);
    count_allocation();
    return block.address;
  }

  [[nodiscard]] bool push(unsigned size_class, SmallBlock block) {
    Bin& bin = bins_[size_class];
    const std::uint32_t count = bin.count.load(std::memory_order_relaxed);
    if (count == bin.capacity) return false;
    slots_[size_class][count] = block;
    bin.count.store(count + 1, std::memory_order_release);
    return true;
  }

  /// Half of an empty bin, for the slabs to fill before `set_count`.
  std::span<SmallBlock> room(unsigned size_class) {
    return {slots_[size_class].data(), bins_[size_class].capacity / 2};
  }
  std::span<SmallBlock> blocks(unsigned size_class) {
    return {slots_[size_class].data(), count(size_class)};
  }
  [[nodiscard]] std::size_t count(unsigned size_class) const {
    return bins_[size_class].count.load(std::memory_order_relaxed);
  }
  void set_count(unsigned size_class, std::size_t count) {
    bins_[size_class].count.store(static_cast<std::uint32_t>(count), std::memory_order_relaxed);
  }

  [[nodiscard]] bool park(Run* run) {
    if (run->range.size > allowance.load(std::memory_order_relaxed)) return false;
    for (Parked& slot : parked_) {
      if (slot.run.load(std::memory_order_relaxed) != nullptr) continue;
      slot.size = run->range.size;
      slot.run.store(run, std::memory_order_release);
      return true;
    }
    return false;
  }

  /// A parked run of exactly this size, the latest first.
  [[nodiscard]] Run* unpark(std::size_t size) {
    for (std::size_t index = kParkingSlots; index-- > 0;) {
      if (parked_[index].size != size) continue;
      if (Run* run = evict(index)) return run;
    }
    return nullptr;
  }

  Run* evict(std::size_t index) {
    std::atomic<Run*>& slot = parked_[index].run;
    if (slot.load(std::memory_order_relaxed) == nullptr) return nullptr;
    return slot.exchange(nullptr, std::memory_order_acquire);
  }

  void count_allocation() { allocations_.store(allocations() + 1, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t allocations() const {
    return allocations_.load(std::memory_order_relaxed);
  }

  Link<ThreadCache> link;
  /// The largest run that may be parked. The heap counts it as cached, since it cannot see when
  /// the thread parks one.
  std::atomic<std::size_t> allowance = 0;

 private:
  // A full cache then holds under 3 MiB, and a trip to the lock moves up to 64 blocks.
  static constexpr std::uint32_t kBinSlots = 128;
  static constexpr std::uint32_t kBinBytes = 128 * kKiB;

  struct Bin {
    std::atomic<std::uint32_t> count = 0;
    std::uint32_t capacity = 0;
  };
  struct Parked {
    std::atomic<Run*> run = nullptr;
    std::size_t size = 0;
  };

  const void* thread_;
  std::atomic<std::uint64_t> allocations_ = 0;
  std::array<Parked, kParkingSlots> parked_;
  std::array<Bin, kClassCount> bins_;
  // Left uninitialised, so that a thread pays only for the classes that it uses. The extra slots
  // keep the bins' first entries in different sets of the processor's cache.
  std::array<std::array<SmallBlock, kBinSlots + 4>, kClassCount> slots_;
};

}  // namespace trimtab::memory
