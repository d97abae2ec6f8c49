// Watches the calls with which a program changes how its blocks are mapped. glibc unmaps a large
// block when it is freed, so programs do not undo these changes, and the heap has to.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

#include "preload/family.hpp"

namespace {

using trimtab::preload::family;
using trimtab::preload::Next;

using Map = void*(void*, size_t, int, int, int, off_t);

constinit Next<int(void*, size_t, int)> next_madvise("madvise");
constinit Next<int(void*, size_t, int)> next_posix_madvise("posix_madvise");
constinit Next<int(void*, size_t, int)> next_mprotect("mprotect");
constinit Next<int(void*, size_t, int, int)> next_pkey_mprotect("pkey_mprotect");
constinit Next<int(const void*, size_t)> next_mlock("mlock");
constinit Next<int(const void*, size_t, unsigned)> next_mlock2("mlock2");
constinit Next<Map> next_mmap("mmap");
constinit Next<Map> next_mmap64("mmap64");
constinit Next<void*(void*, size_t, size_t, int, ...)> next_mremap("mremap");

[[gnu::constructor(101)]] void look_up_early() {
  next_madvise.get();
  next_posix_madvise.get();
  next_mprotect.get();
  next_pkey_mprotect.get();
  next_mlock.get();
  next_mlock2.get();
  next_mmap.get();
  next_mmap64.get();
  next_mremap.get();
}

void* map(Next<Map>& next, void* start, size_t size, int protection, int flags, int file,
          off_t offset) {
  if ((flags & MAP_FIXED) != 0) family().heap.note_change(start, size);
  if (protection != PROT_NONE) family().heap.expect_growth(size, /*is_block=*/false);
  void* result = next.get()(start, size, protection, flags, file, offset);
  // What the heap has cached may be all that stands in the way.
  if (result == MAP_FAILED && errno == ENOMEM && family().heap.make_room()) {
    result = next.get()(start, size, protection, flags, file, offset);
  }
  return result;
}

// glibc declares that mlock never reads its pointer, and GCC concludes that the memory is unset.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

int madvise(void* start, size_t size, int advice) noexcept {
  if (family().heap.take_advice(start, size, advice)) return 0;
  return next_madvise.get()(start, size, advice);
}

int posix_madvise(void* start, size_t size, int advice) noexcept {
  if (family().heap.take_advice(start, size, advice)) return 0;
  return next_posix_madvise.get()(start, size, advice);
}

int mprotect(void* start, size_t size, int protection) noexcept {
  family().heap.note_change(start, size);
  return next_mprotect.get()(start, size, protection);
}

int pkey_mprotect(void* start, size_t size, int protection, int key) noexcept {
  family().heap.note_change(start, size);
  return next_pkey_mprotect.get()(start, size, protection, key);
}

int mlock(const void* start, size_t size) noexcept {
  family().heap.note_change(start, size);
  return next_mlock.get()(start, size);
}

int mlock2(const void* start, size_t size, unsigned flags) noexcept {
  family().heap.note_change(start, size);
  return next_mlock2.get()(start, size, flags);
}

// libnuma's, which is the bare system call and may be loaded where RTLD_NEXT does not look.
long mbind(void* start, size_t size, int mode, const unsigned long* nodes, unsigned long node_count,
           unsigned flags) noexcept {
  family().heap.note_change(start, size);
  return syscall(SYS_mbind, start, size, long{mode}, nodes, node_count, long{flags});
}

void* mmap(void* start, size_t size, int protection, int flags, int file, off_t offset) noexcept {
  return map(next_mmap, start, size, protection, flags, file, offset);
}

void* mmap64(void* start, size_t size, int protection, int flags, int file, off_t offset) noexcept {
  return map(next_mmap64, start, size, protection, flags, file, offset);
}

// NOLINTNEXTLINE(*-variadic-functions): the signature is glibc's.
void* mremap(void* from, size_t size, size_t new_size, int flags, ...) noexcept {
  void* to = nullptr;
  if ((flags & ~MREMAP_MAYMOVE) != 0) {
    va_list rest;
    va_start(rest, flags);
    to = va_arg(rest, void*);
    va_end(rest);
  }
  if ((flags & MREMAP_FIXED) != 0) family().heap.note_change(to, new_size);
  return next_mremap.get()(from, size, new_size, flags, to);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
