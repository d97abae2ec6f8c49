// A preloaded library that watches pages leave, as MPI and UCX do to keep their registrations with
// the network card right. Like theirs, its hooks allocate.
#include <dlfcn.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>

namespace {

struct Range {
  std::atomic<std::uintptr_t> start;
  std::atomic<std::size_t> size;
};

constexpr std::size_t kScratch = std::size_t{512} * 1024;

std::array<Range, 65536> ranges;
std::atomic<std::size_t> range_count;
std::atomic<bool> watching;
std::atomic<void*> scratch;
[[gnu::tls_model("initial-exec")]] thread_local bool inside = false;

void record(void* start, std::size_t size) {
  if (!watching) return;
  Range& range = ranges.at(range_count++);
  range.start = reinterpret_cast<std::uintptr_t>(start);
  range.size = size;
  if (inside) return;
  inside = true;
  // The block that this frees is from an earlier call, and the first of them is surely the heap's.
  void* block = malloc(kScratch);
  if (block == nullptr) abort();
  free(scratch.exchange(block));
  inside = false;
}

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void watcher_start() {
  scratch = malloc(kScratch);
  watching = true;
}

bool watcher_saw(void* address) {
  for (std::size_t i = 0; i < range_count; ++i) {
    if (reinterpret_cast<std::uintptr_t>(address) - ranges[i].start < ranges[i].size) return true;
  }
  return false;
}

int munmap(void* start, std::size_t size) noexcept {
  record(start, size);
  return next<decltype(munmap)>("munmap")(start, size);
}

int madvise(void* start, std::size_t size, int advice) noexcept {
  if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE) record(start, size);
  return next<decltype(madvise)>("madvise")(start, size, advice);
}

void* mremap(void* start, std::size_t size, std::size_t new_size, int flags, ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* target = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  record(start, size);
  if (target != nullptr) record(target, new_size);
  return next<decltype(mremap)>("mremap")(start, size, new_size, flags, target);
}
}
#pragma GCC visibility pop
