// Allocating, resizing and freeing. heap_upkeep.cpp has the rest of HeapCore.
#include "memory/heap_core.hpp"

#include <algorithm>
#include <array>

#include "memory/heap_visit.hpp"

namespace trimtab::memory {
namespace {

constexpr std::size_t kCacheLine = 64;

/// One way of the first-level cache. It also keeps a block in the granule where its run starts.
constexpr std::size_t kStaggerRange = 4 * kKiB;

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
  const auto pop_cached = [&](ThreadCache* cache) -> void* {
    if (cache == nullptr) return nullptr;
    SmallBin& bin = cache->bins[size_class];
    return bin.ready.count() != 0 || bin.recycle() ? bin.ready.pop() : nullptr;
  };
  if (void* block = pop_cached(caches_.current())) return block;

  const Visit visit(*this, /*wait_for_fork=*/true);
  if (!visit) return nullptr;
  ThreadCache* cache = caches_.find_or_create();
  if (void* block = pop_cached(cache)) return block;
  if (!slabs_.has_stock(size_class)) {
    if (Run* run = take_run(slab_size(size_class), {.alignment = kGranule}))
      slabs_.add_slab(size_class, run);
    if (!slabs_.has_stock(size_class)) return nullptr;
  }
  if (cache != nullptr) {
    SmallBin& bin = cache->bins[size_class];
    bin.supply(slabs_.take(size_class, bin.ready.slots().first(bin.ready.slots().size() / 2)));
    return bin.ready.pop();
  }
  std::array<SmallBlock, 1> one{};
  slabs_.take(size_class, one);
  one[0].live->store(true, std::memory_order_relaxed);
  ++allocations_;
  return one[0].address;
}

void* HeapCore::allocate_large(const Request& request) {
  const std::size_t span = span_for(request.size, request.for_malloc);
  Run* run =
      request.alignment <= quantum_ && !request.zeroed ? unpark(caches_.current(), span) : nullptr;
  if (run == nullptr) {
    const Visit visit(*this, /*wait_for_fork=*/!request.for_malloc);
    if (!visit) return nullptr;
    source_.tend();
    run = take_run(span, request);
    if (run == nullptr) return nullptr;
    blocks_.set(run);
    run->epoch = epoch_.load(std::memory_order_relaxed);
    count_large_allocation();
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
      std::min(run.range.size - request.size - kMallocSlack, kStaggerRange - 1);
  const std::uint64_t fraction = (run.range.start / kCacheLine * kGoldenRatio) >> 48;
  return round_down(slack * fraction >> 16, kCacheLine);
}

Run* HeapCore::take_run(std::size_t span, const Request& request) {
  const std::size_t alignment = std::max(request.alignment, quantum_);
  ThreadCache* cache = caches_.current();
  if (cache != nullptr && evict_parked(*cache)) cache->parking.refresh();
  Run* run = pages_.reuse(span, alignment, request.zeroed);
  if (run == nullptr && evict_all_parked()) run = pages_.reuse(span, alignment, request.zeroed);
  // The second try is for a page that was lost in the first, or that cached small blocks pinned.
  for (int tries = 0; run == nullptr && tries < 2; ++tries) {
    if (request.for_malloc && !pages_.should_grow(span)) break;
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
  if (ThreadCache* cache = caches_.current();
      cache != nullptr && cache->bins[size_class].freed.push(block))
    return;
  const Visit visit(*this, /*wait_for_fork=*/true);
  if (!visit) return;  // Inside the heap already. Losing one small block beats a deadlock.
  ThreadCache* cache = caches_.find_or_create();
  if (cache == nullptr) return slabs_.give({&block, 1});
  BlockStack& freed = cache->bins[size_class].freed;
  if (freed.push(block)) return;
  // Half stays, which is enough to recycle.
  const std::size_t half = freed.count() / 2;
  slabs_.give(freed.blocks().subspan(half));
  freed.slots()[half] = block;
  freed.set_count(half + 1);
}

void HeapCore::deallocate_large(Run* run) {
  if (caches_.latest() == nullptr && park(caches_.current(), run)) return;
  const Visit visit(*this, /*wait_for_fork=*/false);
  if (!visit) {
    run->by_size.next = deferred_.load(std::memory_order_relaxed);
    while (!deferred_.compare_exchange_weak(run->by_size.next, run)) {
    }
    return;
  }
  ThreadCache* cache = caches_.find_or_create();
  // Under a spare limit the page heap must see all that is cached.
  if (cache != nullptr && source_.spare_limit() == SIZE_MAX) {
    const std::size_t wanted = cache->parking.refresh() + run->range.size;
    if (wanted > cache->parking.allowance)
      allowances_ += wanted - cache->parking.allowance.exchange(wanted);
  }
  free_run(run);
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

void HeapCore::count_large_allocation() {
  if (ThreadCache* cache = caches_.current()) {
    cache->count_large_allocation();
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
