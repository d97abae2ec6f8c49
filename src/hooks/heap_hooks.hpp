#pragma once

#include <cstddef>

#include "memory/address_set.hpp"
#include "trimtab/memory/heap_stats.hpp"

namespace trimtab::hooks {

/// The process's heap, as the hooks see it. No member throws or changes errno.
///
/// It is a table because the preloaded library may find another installation's core already
/// loaded, and must be able to stand aside without having bound any of its symbols.
struct HeapHooks {
  /// Blocks of this size and more are the heap's.
  std::size_t threshold;
  const memory::AddressSet* addresses;

  /// Null means that the allocator that was there should answer. `caller` is a return address.
  void* (*allocate)(std::size_t size, std::size_t alignment, bool zeroed, const void* caller);
  /// The next three are for pointers in `addresses`. A null from `reallocate` changes nothing.
  void* (*reallocate)(void* block, std::size_t size);
  void (*deallocate)(void* block);
  std::size_t (*usable_size)(const void* block);

  /// Gives cached memory back, and returns how many bytes that was.
  std::size_t (*release)();

  /// The program is about to change how a range is mapped: mprotect, mlock, mbind and their kin.
  /// Any range may be passed.
  void (*note_change)(const void* start, std::size_t size);
  /// The same for madvise. True means that the heap has followed the advice itself.
  bool (*take_advice)(const void* start, std::size_t size, int advice);
};

/// Sets the process's heap up on the first call. Null if TRIMTAB_NO_MEMORY is set.
const HeapHooks* heap_hooks();

/// All zero while there is no such heap.
HeapStats heap_hooks_stats();

}  // namespace trimtab::hooks
