// The malloc family, split between the heap and the allocator that was there. The preloaded
// library and `enable` both build on it. It is inline because every small block passes through.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>

#include "hooks/heap_hooks.hpp"

namespace trimtab::hooks {

/// The allocator that was there.
struct NextAllocator {
  void* (*malloc)(std::size_t size);
  void* (*calloc)(std::size_t count, std::size_t size);
  void* (*realloc)(void* block, std::size_t size);
  void (*free)(void* block);
  int (*posix_memalign)(void** block, std::size_t alignment, std::size_t size);
  std::size_t (*malloc_usable_size)(void* block);
  int (*malloc_trim)(std::size_t pad);
};

/// Every `caller` is the return address of the hooked function.
struct MallocFamily {
  static constexpr std::size_t kAlignment = alignof(std::max_align_t);

  HeapHooks heap;
  NextAllocator next;
  /// False if `next.malloc_usable_size` is another allocator's than `next.malloc`.
  bool next_tells_sizes = true;

  [[nodiscard]] bool owns(const void* block) const { return heap.addresses->contains(block); }

  /// Serves a request from the heap if it is the heap's, else by `ask_next()`. That allocator also
  /// answers whatever the heap cannot, so a bad or impossible request fails as it always did.
  template <class AskNext>
  void* route(std::size_t size, std::size_t alignment, bool zeroed, const void* caller,
              AskNext ask_next) const {
    if (size >= heap.threshold && is_power_of_two(alignment)) [[unlikely]] {
      if (void* block = heap.allocate(size, alignment, zeroed, caller)) return block;
    }
    void* block = ask_next();
    if (block == nullptr && size != 0) [[unlikely]] {
      heap.release();  // What the heap has cached may be all that stands in the way.
      block = ask_next();
    }
    return block;
  }

  void* malloc(std::size_t size, const void* caller) const {
    return route(size, kAlignment, false, caller, [&] { return next.malloc(size); });
  }

  void* calloc(std::size_t count, std::size_t size, const void* caller) const {
    std::size_t total = 0;
    if (__builtin_mul_overflow(count, size, &total)) return next.calloc(count, size);
    return route(total, kAlignment, true, caller, [&] { return next.calloc(count, size); });
  }

  int posix_memalign(void** result, std::size_t alignment, std::size_t size,
                     const void* caller) const {
    if (alignment < sizeof(void*) || !is_power_of_two(alignment) || size == 0) {
      return next.posix_memalign(result, alignment, size);
    }
    void* block = route(size, alignment, false, caller, [&] {
      void* small = nullptr;
      return next.posix_memalign(&small, alignment, size) == 0 ? small : nullptr;
    });
    if (block == nullptr) return ENOMEM;
    *result = block;
    return 0;
  }

  void free(void* block) const {
    if (owns(block)) [[unlikely]]
      return heap.deallocate(block);
    next.free(block);
  }

  void* realloc(void* block, std::size_t size, const void* caller) const {
    if (owns(block)) [[unlikely]]
      return realloc_own(block, size, caller);
    if (block == nullptr) return malloc(size, caller);
    if (size >= heap.threshold && next_tells_sizes) [[unlikely]] {
      // A block joins the heap as it crosses the threshold, which its size class may have done
      // before it. One that is already large stays where it is, since its allocator may be able to
      // grow it without a copy.
      const std::size_t old_size = next.malloc_usable_size(block);
      void* grown = old_size != 0 && old_size < 2 * heap.threshold
                        ? heap.allocate(size, kAlignment, false, caller)
                        : nullptr;
      if (grown != nullptr) {
        std::memcpy(grown, block, std::min(old_size, size));
        next.free(block);
        return grown;
      }
    }
    return route(size, /*alignment=*/0, false, caller, [&] { return next.realloc(block, size); });
  }

  [[nodiscard]] std::size_t malloc_usable_size(void* block) const {
    return owns(block) ? heap.usable_size(block) : next.malloc_usable_size(block);
  }

  [[nodiscard]] int malloc_trim(std::size_t pad) const {
    const bool released = heap.release() != 0;
    return next.malloc_trim(pad) != 0 || released ? 1 : 0;
  }

 private:
  [[gnu::noinline]] void* realloc_own(void* block, std::size_t size, const void* caller) const {
    if (size == 0) {  // As in glibc.
      heap.deallocate(block);
      return nullptr;
    }
    if (size >= heap.threshold) {
      if (void* resized = heap.reallocate(block, size)) return resized;
    }
    const std::size_t old_size = heap.usable_size(block);
    void* copy = route(size, /*alignment=*/0, false, caller, [&] { return next.malloc(size); });
    if (copy == nullptr) return size <= old_size ? block : nullptr;
    std::memcpy(copy, block, std::min(size, old_size));
    heap.deallocate(block);
    return copy;
  }
};

}  // namespace trimtab::hooks
