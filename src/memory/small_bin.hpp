#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "memory/slab.hpp"

namespace trimtab::memory {

/// Small blocks of one class in a thread's cache. Other threads may read `count` and nothing else.
class BlockStack {
 public:
  void use(std::span<SmallBlock> slots) {
    slots_ = slots.data();
    capacity_ = static_cast<std::uint32_t>(slots.size());
  }

  [[nodiscard]] std::uint32_t count() const { return count_.load(std::memory_order_relaxed); }
  void set_count(std::size_t count) {
    count_.store(static_cast<std::uint32_t>(count), std::memory_order_relaxed);
  }
  [[nodiscard]] std::span<SmallBlock> blocks() const { return {slots_, count()}; }
  [[nodiscard]] std::span<SmallBlock> slots() const { return {slots_, capacity_}; }

  /// Null if it is empty.
  [[nodiscard]] const SmallBlock* pop() {
    const std::uint32_t before = count();
    if (before == 0) return nullptr;
    set_count(before - 1);
    return &slots_[before - 1];
  }

  [[nodiscard]] bool push(SmallBlock block) {
    const std::uint32_t before = count();
    if (before == capacity_) return false;
    slots_[before] = block;
    set_count(before + 1);
    return true;
  }

  /// With a stack of the same capacity.
  void swap(BlockStack& other) noexcept {
    std::swap(slots_, other.slots_);
    const std::uint32_t own = count();
    set_count(other.count());
    other.set_count(own);
  }

 private:
  SmallBlock* slots_ = nullptr;
  std::atomic<std::uint32_t> count_ = 0;
  std::uint32_t capacity_ = 0;
};

/// Frees go on one stack and allocations come off the other, until the two trade places. With one
/// stack, the processor makes each allocation wait until the free before it has found its class,
/// which doubles the cost of a pair when sizes vary.
struct SmallBin {
  BlockStack ready;
  BlockStack freed;

  /// For an empty `ready`. A few blocks are not worth it: they would run out again at once.
  [[nodiscard]] bool recycle() {
    if (freed.count() < freed.slots().size() / 4) return false;
    ready.swap(freed);
    return true;
  }
};

}  // namespace trimtab::memory
