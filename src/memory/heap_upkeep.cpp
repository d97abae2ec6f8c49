// What HeapCore does besides serving blocks: giving back, counting, and following threads and
// forks.
#include "memory/heap_core.hpp"
#include "memory/heap_registry.hpp"
#include "memory/heap_visit.hpp"

namespace trimtab::memory {

HeapCore::HeapCore(PageSource& source, std::size_t limit)
    : source_(source),
      quantum_(source.geometry().quantum),
      pages_(source, blocks_, limit),
      slabs_(pages_, blocks_) {
  HeapRegistry::add(*this);
}

HeapCore::~HeapCore() { HeapRegistry::remove(*this); }

std::size_t HeapCore::release() {
  const Visit visit(*this, /*wait_for_fork=*/false);
  return visit ? release_locked() : 0;
}

std::size_t HeapCore::release_locked() {
  free_deferred();
  end_parking();
  if (ThreadCache* cache = caches_.find()) drain(*cache);
  return pages_.release_all();
}

bool HeapCore::release_unused() {
  free_deferred();
  end_parking();
  pages_.release_unused();
  return pages_.runs().idle_bytes() != 0;
}

HeapStats HeapCore::stats() {
  const Visit visit(*this, /*wait_for_fork=*/true);
  if (!visit) return {};
  evict_all_parked();
  HeapStats stats = pages_.stats();
  std::size_t unused = slabs_.unused_bytes();
  stats.allocations = allocations_;
  caches_.for_each([&](const ThreadCache& cache) {
    stats.allocations += cache.allocations();
    for (unsigned size_class = 0; size_class < kClassCount; ++size_class) {
      const SmallBin& bin = cache.bins[size_class];
      unused += std::size_t{bin.ready.count() + bin.freed.count()} * kClassSizes[size_class];
    }
  });
  // A block that passes between two running threads may be seen in both their caches.
  stats.live -= std::min<std::uint64_t>(stats.live, unused);
  return stats;
}

bool HeapCore::evict_parked(ThreadCache& cache) {
  return cache.parking.evict([this](Run* run) { free_run(run); });
}

bool HeapCore::evict_all_parked() {
  bool any = false;
  caches_.for_each([&](ThreadCache& cache) { any = evict_parked(cache) || any; });
  return any;
}

/// Each thread's next large free then comes to the lock, where it is seen.
void HeapCore::end_parking() {
  caches_.for_each([](ThreadCache& cache) { cache.parking.allowance = 0; });
  allowances_ = 0;
  evict_all_parked();
}

void HeapCore::drain(ThreadCache& cache) {
  for (SmallBin& bin : cache.bins) {
    slabs_.give(bin.ready.blocks());
    slabs_.give(bin.freed.blocks());
    bin.clear();
  }
}

void HeapCore::retire(ThreadCache& cache) {
  evict_parked(cache);
  drain(cache);
  allowances_ -= cache.parking.allowance;
  allocations_ += cache.allocations();
  caches_.remove(&cache);
}

void HeapCore::before_fork() {
  lock_.lock();
  // Idle pages would cost twice: the child would keep them alive, and the parent would copy them in
  // small pieces when it next wrote to them.
  free_deferred();
  end_parking();
  if (source_.geometry().shares_host_memory) pages_.release_idle();
  lock_.hold_for_fork();
}

void HeapCore::after_fork(bool in_child) {
  ++epoch_;
  source_.forked(in_child);
  if (in_child) {
    const ThreadCache* own = caches_.find();
    caches_.for_each([&](ThreadCache& cache) {
      if (&cache == own) return;
      // Its thread may have been halfway through a change, so its small blocks are abandoned.
      for (SmallBin& bin : cache.bins) bin.clear();
      retire(cache);
    });
  }
  lock_.unlock();
}

}  // namespace trimtab::memory
