// Allocating, resizing and freeing. heap_upkeep.cpp has the rest of HeapCore.
#include "memory/heap_core.hpp"

#include <algorithm>
#include <array>

#include "memory/heap_visit.hpp"

namespace trimtab::memory {
namespace {

constexpr std::size_t kCacheLine = 64;

/// One AVX-512 register past the end. glibc always leaves some, so programs have come to need it.
constexpr std::size_t kMallocSlack = 64;

/// A thread that lives off its parked blocks still visits the lock this often, for the source's
/// upkeep. It adds about 1% to the cost of a pair.
constexpr std::uint64_t kAllocationsBetweenVisits = 512;

}  // namespace

void* HeapCore::allocate(const Request& request) {
  const std::size_t largest = source_.geometry().largest_block;
  if (request.size > largest || request.alignment > largest) return nullptr;
  const std::size_t rounded = round_up(std::max<std::size_t>(request.size, 1), request.alignment);
  if (rounded > kGranule) return allocate_large(request);
  void* block = allocate_small(class_of(rounded));
  if (block != nullptr && request.zeroed) source_.zero({address_of(block), request.size});
  return block;
}

void* HeapCore::allocate_small(unsigned size_class) {
  if (ThreadCache* cache = caches_.current()) {
    if (void* block = cache->pop(size_class)) return block;
  }
  const Visit visit(*this, /*wait_for_fork=*/true);
  if (!visit) return nullptr;
  ThreadCache* cache = caches_.find_or_create();
  if (cache != nullptr && cache->count(size_class) != 0) return cache->pop(size_class);
  if (!slabs_.has_stock(size_class)) {
    Run* run = take_run(slab_size(size_class), {.alignment = kGranule});
    if (run == nullptr || !slabs_.add_slab(size_class, run)) return nullptr;
  }
  if (cache != nullptr) {
    cache->set_count(size_class, slabs_.take(size_class, cache->room(size_class)));
    return cache->pop(size_class);
  }
  std::array<SmallBlock, 1> one{};
  slabs_.take(size_class, one);
  one[0].live->store(true, std::memory_order_relaxed);
  ++allocations_;
  return one[0].address;
}

/// The run that a large block needs.
std::size_t HeapCore::span_for(std::size_t size, bool for_malloc) const {
  return round_up(std::max(size, kGranule + 1) + (for_malloc ? kMallocSlack : 0),
                  source_.geometry().quantum);
}

void* HeapCore::allocate_large(const Request& request) {
  const std::size_t span = span_for(request.size, request.for_malloc);
  const std::size_t quantum = source_.geometry().quantum;
  ThreadCache* cache = caches_.current();
  Run* run = nullptr;
  if (cache != nullptr && request.alignment <= quantum && !request.zeroed &&
      cache->allocations() % kAllocationsBetweenVisits != 0) {
    run = cache->unpark(span);
  }
  if (run != nullptr) {
    cache->count_allocation();
  } else {
    const Visit visit(*this, /*wait_for_fork=*/!request.for_malloc);
    if (!visit) return nullptr;
    source_.tend();
    run = take_run(span, request);
    if (run == nullptr) return nullptr;
    blocks_.set(run);
    run->epoch = epoch_.load(std::memory_order_relaxed);
    count_allocation();
  }
  const Address block = run->range.start + stagger(*run, request);
  if (request.zeroed && !run->clean) source_.zero(run->range);
  run->block.store(block, std::memory_order_relaxed);
  return pointer_to(block);
}

/// How far into its run a block starts. Tensors whose sizes are powers of two would otherwise all
/// start in the same sets of the processor's cache, so the slack that rounding leaves is used to
/// spread them.
std::size_t HeapCore::stagger(const Run& run, const Request& request) const {
  if (!request.for_malloc || request.alignment > kCacheLine) return 0;
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const std::size_t slack =
      std::min(run.range.size - request.size - kMallocSlack, source_.geometry().quantum - 1);
  const std::uint64_t fraction = (run.range.start / kCacheLine * kGoldenRatio) >> 48;
  return round_down(slack * fraction >> 16, kCacheLine);
}

Run* HeapCore::take_run(std::size_t span, const Request& request) {
  const std::size_t alignment = std::max(request.alignment, source_.geometry().quantum);
  ThreadCache* cache = caches_.current();
  if (cache != nullptr) evict_parked(*cache);
  Run* run = pages_.reuse(span, alignment, request.zeroed);
  if (run == nullptr && evict_all_parked()) run = pages_.reuse(span, alignment, request.zeroed);
  // The second try is for a page that was lost in the first, or that cached small blocks pinned.
  for (int tries = 0; run == nullptr && tries < 2; ++tries) {
    if (request.for_malloc && !pages_.should_grow()) break;
    if (tries > 0 && cache != nullptr) drain(*cache);
    run = pages_.assemble(span, alignment, request.zeroed);
  }
  return run;
}

void* HeapCore::reallocate(void* block, std::size_t size, bool for_malloc) {
  if (size > source_.geometry().largest_block) return nullptr;
  const std::size_t old_size = usable_size(block);
  Run* run = blocks_.find(address_of(block)).live_run(address_of(block));
  if (run != nullptr && size > kGranule) {
    if (void* resized = resize_large(run, size, for_malloc)) return resized;
  } else if (run == nullptr && size <= old_size && class_of(size) == class_of(old_size)) {
    return block;
  }
  void* copy = allocate({.size = size, .for_malloc = for_malloc});
  if (copy == nullptr) return size <= old_size ? block : nullptr;
  source_.copy({address_of(block), std::min(size, old_size)}, address_of(copy));
  return deallocate(block) ? copy : nullptr;
}

void* HeapCore::resize_large(Run* run, std::size_t size, bool for_malloc) {
  const Address block = run->block.load(std::memory_order_relaxed);
  const std::size_t offset = block - run->range.start;
  const std::size_t span = span_for(offset + size, for_malloc);
  if (span == run->range.size) return pointer_to(block);

  const Visit visit(*this, /*wait_for_fork=*/!for_malloc);
  if (!visit) return nullptr;
  source_.tend();
  if (span > run->range.size) evict_all_parked();
  if (pages_.resize_in_place(run, span)) return pointer_to(block);
  if (span < run->range.size || !pages_.worth_moving(run)) return nullptr;

  const std::uint32_t epoch = run->epoch;
  run->block.store(0, std::memory_order_relaxed);
  Run* moved = pages_.relocate(run, span);
  if (moved == nullptr) {
    run->block.store(block, std::memory_order_relaxed);
    return nullptr;
  }
  blocks_.set(moved);
  moved->epoch = epoch;
  moved->block.store(moved->range.start + offset, std::memory_order_relaxed);
  return pointer_to(moved->range.start + offset);
}

void HeapCore::deallocate_small(unsigned size_class, SmallBlock block) {
  const Visit visit(*this, /*wait_for_fork=*/true);
  if (!visit) return;  // Inside the heap already. Losing one small block beats a deadlock.
  ThreadCache* cache = caches_.find_or_create();
  if (cache == nullptr) return slabs_.give({&block, 1});
  if (cache->push(size_class, block)) return;
  // The older half goes back.
  const std::span<SmallBlock> blocks = cache->blocks(size_class);
  const std::size_t half = blocks.size() / 2;
  slabs_.give(blocks.first(half));
  *std::copy(blocks.begin() + static_cast<std::ptrdiff_t>(half), blocks.end(), blocks.begin()) =
      block;
  cache->set_count(size_class, blocks.size() - half + 1);
}

bool HeapCore::deallocate_large(Run* run) {
  if (run == nullptr) return false;
  run->block.store(0, std::memory_order_relaxed);
  ThreadCache* cache = caches_.current();
  if (cache != nullptr && run->epoch == epoch_.load(std::memory_order_relaxed) &&
      cache->park(run)) {
    return true;
  }
  const Visit visit(*this, /*wait_for_fork=*/false);
  if (!visit) {
    run->by_size.next = deferred_.load(std::memory_order_relaxed);
    while (!deferred_.compare_exchange_weak(run->by_size.next, run)) {
    }
    return true;
  }
  cache = caches_.find_or_create();
  // Under a spare limit the page heap must see all that is cached.
  if (cache != nullptr && source_.spare_limit() == SIZE_MAX && run->range.size > cache->allowance &&
      run->range.size < source_.geometry().sparse_size) {
    allowances_ += run->range.size - cache->allowance.exchange(run->range.size);
  }
  free_run(run);
  return true;
}

void HeapCore::free_run(Run* run) {
  // A block from before a fork may share its pages with the other process. Writing to those copies
  // them 4 KiB at a time, which costs several times as much as fresh huge pages.
  pages_.free(run, /*drop=*/run->epoch != epoch_.load(std::memory_order_relaxed));
}

void HeapCore::free_deferred() {
  for (Run* run = deferred_.exchange(nullptr); run != nullptr;) {
    Run* next = run->by_size.next;
    free_run(run);
    run = next;
  }
}

void HeapCore::count_allocation() {
  if (ThreadCache* cache = caches_.current()) {
    cache->count_allocation();
  } else {
    ++allocations_;
  }
}

std::size_t HeapCore::usable_size(const void* block) const {
  const Address address = address_of(block);
  const BlockMap::Entry entry = blocks_.find(address);
  if (Slab* slab = entry.slab()) {
    const LiveFlag* live = slab->flag_at(address);
    return live != nullptr && *live ? kClassSizes[slab->size_class] : 0;
  }
  const Run* run = entry.live_run(address);
  return run == nullptr ? 0 : run->range.end() - address;
}

void HeapCore::drop_when_freed(const void* block) {
  if (Run* run = blocks_.find(address_of(block)).live_run(address_of(block))) run->epoch = 0;
}

}  // namespace trimtab::memory
