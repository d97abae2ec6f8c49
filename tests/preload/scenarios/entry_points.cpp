// Every way to get a block and to give it back.
#include <dlfcn.h>
#include <malloc.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <new>

#include "blocks.hpp"
#include "kernel_view.hpp"

namespace scenario {
namespace {

using std::nothrow;
using std::size_t;

constexpr size_t kWide = 256;
constexpr std::align_val_t kAlign{kWide};

struct Pair {
  void* (*take)(size_t size);
  void (*give)(void* block, size_t size);
  size_t alignment = alignof(std::max_align_t);
};

/// For functions that glibc may lack.
template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<void (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name));
  CHECK(function != nullptr);
  function(arguments...);
}

void* by_posix_memalign(size_t size) {
  void* block = nullptr;
  return posix_memalign(&block, kWide, size) == 0 ? block : nullptr;
}

Pair pair_named(std::string_view name) {
  const auto by_free = [](void* p, size_t) { free(p); };
  const auto by_aligned_alloc = [](size_t n) { return aligned_alloc(kWide, n); };
  const auto one = [](size_t n) { return operator new(n); };
  const auto many = [](size_t n) { return operator new[](n); };
  const auto one_aligned = [](size_t n) { return operator new(n, kAlign); };
  const auto many_aligned = [](size_t n) { return operator new[](n, kAlign); };
  const std::map<std::string_view, Pair> pairs = {
      {"malloc", {malloc, by_free}},
      {"calloc", {[](size_t n) { return calloc(n / 4, 4); }, by_free}},
      {"realloc", {[](size_t n) { return realloc(nullptr, n); }, by_free}},
      {"reallocarray", {[](size_t n) { return reallocarray(nullptr, n / 4, 4); }, by_free}},
      {"posix_memalign", {by_posix_memalign, by_free, kWide}},
      {"aligned_alloc", {by_aligned_alloc, by_free, kWide}},
      {"memalign", {[](size_t n) { return memalign(kWide, n); }, by_free, kWide}},
      {"valloc", {valloc, by_free, page_size()}},
      {"pvalloc", {pvalloc, by_free, page_size()}},
      {"free_sized", {malloc, [](void* p, size_t n) { call("free_sized", p, n); }}},
      {"free_aligned_sized",
       {by_aligned_alloc, [](void* p, size_t n) { call("free_aligned_sized", p, kWide, n); },
        kWide}},
      {"sdallocx", {malloc, [](void* p, size_t n) { call("sdallocx", p, n, 0); }}},
      {"new", {one, [](void* p, size_t) { operator delete(p); }}},
      {"new[]", {many, [](void* p, size_t) { operator delete[](p); }}},
      {"new-sized", {one, [](void* p, size_t n) { operator delete(p, n); }}},
      {"new[]-sized", {many, [](void* p, size_t n) { operator delete[](p, n); }}},
      {"new-nothrow",
       {[](size_t n) { return operator new(n, nothrow); },
        [](void* p, size_t) { operator delete(p, nothrow); }}},
      {"new[]-nothrow",
       {[](size_t n) { return operator new[](n, nothrow); },
        [](void* p, size_t) { operator delete[](p, nothrow); }}},
      {"new-aligned", {one_aligned, [](void* p, size_t) { operator delete(p, kAlign); }, kWide}},
      {"new[]-aligned",
       {many_aligned, [](void* p, size_t) { operator delete[](p, kAlign); }, kWide}},
      {"new-aligned-sized",
       {one_aligned, [](void* p, size_t n) { operator delete(p, n, kAlign); }, kWide}},
      {"new[]-aligned-sized",
       {many_aligned, [](void* p, size_t n) { operator delete[](p, n, kAlign); }, kWide}},
      {"new-aligned-nothrow",
       {[](size_t n) { return operator new(n, kAlign, nothrow); },
        [](void* p, size_t) { operator delete(p, kAlign, nothrow); }, kWide}},
      {"new[]-aligned-nothrow",
       {[](size_t n) { return operator new[](n, kAlign, nothrow); },
        [](void* p, size_t) { operator delete[](p, kAlign, nothrow); }, kWide}},
  };
  return pairs.at(name);
}

/// Asks whichever peer is preloaded whether the block is its own.
bool peer_owns(void* block) {
  if (void* mimalloc = dlsym(RTLD_DEFAULT, "mi_is_in_heap_region")) {
    return reinterpret_cast<bool (*)(void*)>(mimalloc)(block);
  }
  if (void* tcmalloc = dlsym(RTLD_DEFAULT, "MallocExtension_GetOwnership")) {
    constexpr int kOwned = 1;
    return reinterpret_cast<int (*)(void*)>(tcmalloc)(block) == kOwned;
  }
  if (void* jemalloc = dlsym(RTLD_DEFAULT, "mallctl")) {
    unsigned arena = 0;
    size_t length = sizeof arena;
    return reinterpret_cast<int (*)(const char*, void*, size_t*, void*, size_t)>(jemalloc)(
               "arenas.lookup", &arena, &length, static_cast<void*>(&block), sizeof block) == 0;
  }
  return false;
}

int handler_calls = 0;

}  // namespace

SCENARIO(take_and_give) {
  const Pair pair = pair_named(word(0));
  const size_t size = number(1);
  large(kLarge);  // So that the block is not the first, which is aligned to anything.
  const auto live = heap("live");
  const auto allocations = heap("allocations");
  void* block = pair.take(size);
  CHECK(block != nullptr && aligned(block, pair.alignment));
  report("from_heap", heap("allocations") - allocations);
  report("live", heap("live") - live);
  if (size < kLarge) report("from_peer", peer_owns(block));
  const size_t usable = malloc_usable_size(block);
  const Blocks neighbours(2, kLarge);
  fill(block, usable, 1);
  CHECK(neighbours.intact());
  report("usable", usable);
  const auto before_free = heap("live");
  pair.give(block, size);
  report("freed", before_free - heap("live"));
}

// A block that is dropped instead of freed shows as growth.
SCENARIO(take_and_give_often) {
  const Pair pair = pair_named(word(0));
  constexpr size_t kSize = 16 * kKiB;
  large(kLarge);
  const auto before = resident();
  for (int i = 0; i < 2000; ++i) {
    void* block = pair.take(kSize);
    fill(block, kSize, 1);
    pair.give(block, kSize);
  }
  report("growth", resident() - before);
}

SCENARIO(impossible_new) {
  const Pair pair = pair_named(word(0));
  if (word(1) != "no-handler") {
    std::set_new_handler([] {
      if (++handler_calls < 3) return;
      if (word(1) == "handler-throws") throw std::bad_alloc();
      std::set_new_handler(nullptr);
    });
  }
  try {
    report("null", pair.take(kImpossible) == nullptr);
  } catch (const std::bad_alloc&) {
    report("bad_alloc", true);
  }
  report("handler_calls", handler_calls);
  pair.give(owed(pair.take(kLarge)), kLarge);
}

}  // namespace scenario
