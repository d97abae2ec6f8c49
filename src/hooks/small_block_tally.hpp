// Counts the bytes in use in glibc's heap, so that the heap notices when that grows beside its
// cache or has much to spare. It is inline because every small block passes through.
#pragma once

#include <cstddef>

#include "hooks/heap_hooks.hpp"
#include "os/units.hpp"

namespace trimtab::hooks::small_block_tally {

/// A thread reports once its count has moved this far, which a loop of temporaries seldom does.
inline constexpr std::ptrdiff_t kStep = 512 * kKiB;

constinit inline thread_local std::ptrdiff_t unreported = 0;

/// The word before each of glibc's blocks has its size, and three flags.
class Header {
 public:
  explicit Header(const void* block) {
    constexpr Address kWithoutTag = ~Address{0} >> 8;  // AArch64 may tag a block, and not this.
    __builtin_memcpy(&word_, pointer_to((address_of(block) & kWithoutTag) - sizeof word_), sizeof word_);
  }

  [[nodiscard]] std::ptrdiff_t size() const { return word_ & ~std::ptrdiff_t{7}; }
  [[nodiscard]] bool is_mapped() const { return (word_ & 2) != 0; }

 private:
  std::ptrdiff_t word_ = 0;
};

[[gnu::cold, gnu::noinline]] inline void report(const HeapHooks& heap, std::size_t latest_size) {
  const std::ptrdiff_t change = unreported;
  unreported = 0;
  heap.count_small_blocks(change, latest_size);
}

/// For a block in an arena, and a change of either sign.
inline void add(const HeapHooks& heap, std::ptrdiff_t change, std::ptrdiff_t size) {
  unreported += change;
  if (static_cast<std::size_t>(unreported + kStep) > 2 * kStep) [[unlikely]]
    report(heap, size);
}

inline void allocated(const HeapHooks& heap, const void* block) {
  const Header header(block);
  if (header.is_mapped()) [[unlikely]]
    return heap.expect_growth(header.size(), /*is_block=*/true);
  add(heap, header.size(), header.size());
}

inline void freeing(const HeapHooks& heap, const void* block) {
  const Header header(block);
  if (!header.is_mapped()) [[likely]]
    add(heap, -header.size(), header.size());
}

inline void resized(const HeapHooks& heap, Header before, const void* block) {
  const Header after(block);
  if (after.is_mapped() && after.size() > before.size())
    heap.expect_growth(after.size() - before.size(), /*is_block=*/true);
  add(heap, (after.is_mapped() ? 0 : after.size()) - (before.is_mapped() ? 0 : before.size()),
      before.size());
}

}  // namespace trimtab::hooks::small_block_tally
