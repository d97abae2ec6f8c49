// What the inline code of parallel.hpp calls in the core library. Not for direct use.
#pragma once

#include <cstddef>

#include "trimtab/parallel/cost.hpp"

namespace trimtab::detail {

using RangeFunction = void (*)(void* context, std::size_t begin, std::size_t end);

/// Nanoseconds an item, at rates between those of the cache and of memory, and between those of
/// vector and scalar code. The pool corrects them by timing. Being powers of two, they give the
/// same result whether or not a compiler fuses the operations.
constexpr double declared_time(Cost per_item) {
  return per_item.bytes * 0.0625 + per_item.operations * 0.5;
}

/// In nanoseconds. Two spinning threads need about this long just to hand work over and back.
inline constexpr double kTinyLoop = 1000;

/// Whether a loop is so small that asking the pool would cost more than the pool could gain.
constexpr bool is_tiny(std::size_t count, Cost per_item) {
  // A signed number converts in one instruction.
  const double time = static_cast<double>(static_cast<long>(count)) * declared_time(per_item);
  return time > 0 && time < kTinyLoop && per_item.bytes >= 0 && per_item.operations >= 0;
}

/// The first item of block `block`, where `count` items are cut into `blocks` even blocks.
constexpr std::size_t block_start(std::size_t count, std::size_t blocks, std::size_t block) {
  const std::size_t longer = count % blocks;
  return block * (count / blocks) + (block < longer ? block : longer);
}

constexpr Cost block_cost(std::size_t count, std::size_t blocks, Cost per_item) {
  const double items = static_cast<double>(count) / static_cast<double>(blocks);
  return {per_item.bytes * items, per_item.operations * items};
}

#pragma GCC visibility push(default)

/// Null for a valid cost, and otherwise what is wrong with it.
const char* cost_fault(Cost per_item) noexcept;

/// The body must not throw.
void run_ranges(std::size_t count, Cost per_item, RangeFunction body, void* context) noexcept;

/// How many blocks a reduction has. It depends on the arguments alone.
std::size_t reduction_blocks(std::size_t count, Cost per_item) noexcept;

/// Null if the size was set, and otherwise what is wrong with it.
const char* set_pool_size(std::size_t threads) noexcept;

#pragma GCC visibility pop

}  // namespace trimtab::detail
