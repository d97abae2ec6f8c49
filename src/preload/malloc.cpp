// The interposed malloc family.
#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "preload/family.hpp"

namespace {

using trimtab::preload::family;
using trimtab::preload::Next;

constinit Next<void*(size_t, size_t)> next_aligned_alloc("aligned_alloc");
constinit Next<void*(size_t, size_t)> next_memalign("memalign");
constinit Next<void*(size_t)> next_valloc("valloc");
constinit Next<void*(size_t)> next_pvalloc("pvalloc");
constinit Next<void(void*, size_t, int)> next_sdallocx("sdallocx");

size_t page_size() { return static_cast<size_t>(getpagesize()); }

/// A look-up takes the loader's lock and clears dlerror, so none is left for the program's time.
[[gnu::constructor(101)]] void look_up_early() {
  next_aligned_alloc.get();
  next_memalign.get();
  next_valloc.get();
  next_pvalloc.get();
  next_sdallocx.get();
}

}  // namespace

#define TRIMTAB_CALLER __builtin_return_address(0)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

void* malloc(size_t size) noexcept { return family().malloc(size, TRIMTAB_CALLER); }

void* calloc(size_t count, size_t size) noexcept {
  return family().calloc(count, size, TRIMTAB_CALLER);
}

void* realloc(void* block, size_t size) noexcept {
  return family().realloc(block, size, TRIMTAB_CALLER);
}

void* reallocarray(void* block, size_t count, size_t size) noexcept {
  size_t total = 0;
  if (!__builtin_mul_overflow(count, size, &total)) return realloc(block, total);
  errno = ENOMEM;
  return nullptr;
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  return family().posix_memalign(block, alignment, size, TRIMTAB_CALLER);
}

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return family().route(size, alignment, false, TRIMTAB_CALLER,
                        [&] { return next_aligned_alloc.get()(alignment, size); });
}

void* memalign(size_t alignment, size_t size) noexcept {
  return family().route(size, alignment, false, TRIMTAB_CALLER,
                        [&] { return next_memalign.get()(alignment, size); });
}

void* valloc(size_t size) noexcept {
  return family().route(size, page_size(), false, TRIMTAB_CALLER,
                        [&] { return next_valloc.get()(size); });
}

// An aligned block of the heap's ends at the end of a page, so there is nothing to round.
void* pvalloc(size_t size) noexcept {
  return family().route(size, page_size(), false, TRIMTAB_CALLER,
                        [&] { return next_pvalloc.get()(size); });
}

void free(void* block) noexcept { family().free(block); }

// C23's two. glibc's own would pass a block of the heap's straight to its allocator.
void free_sized(void* block, size_t /*size*/) noexcept { free(block); }
void free_aligned_sized(void* block, size_t /*alignment*/, size_t /*size*/) noexcept {
  free(block);
}

// jemalloc's. BoringSSL and others call it on blocks from malloc whenever the process has it.
void sdallocx(void* block, size_t size, int flags) noexcept {
  if (family().owns(block) || next_sdallocx.get() == nullptr) return free(block);
  next_sdallocx.get()(block, size, flags);
}

size_t malloc_usable_size(void* block) noexcept { return family().malloc_usable_size(block); }

int malloc_trim(size_t pad) noexcept { return family().malloc_trim(pad); }

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
