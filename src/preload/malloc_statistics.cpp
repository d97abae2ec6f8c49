// glibc's calls for looking at its heap and tuning it, which must take the heap's blocks in too.
#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/family.hpp"

namespace {

using trimtab::memory::MallocUsage;
using trimtab::preload::family;
using trimtab::preload::Next;

/// The fields of `struct mallinfo` and, from glibc 2.33, of `struct mallinfo2`.
template <class Number>
struct Totals {
  Number arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

constinit Next<Totals<int>()> next_mallinfo("mallinfo");
constinit Next<Totals<size_t>()> next_mallinfo2("mallinfo2");
constinit Next<int(int, FILE*)> next_malloc_info("malloc_info");
constinit Next<void()> next_malloc_stats("malloc_stats");
constinit Next<int(int, int)> next_mallopt("mallopt");

[[gnu::constructor]] void look_up_early() {
  next_mallinfo.get();
  next_mallinfo2.get();
  next_malloc_info.get();
  next_malloc_stats.get();
  next_mallopt.get();
}

template <class Number>
Totals<Number> with_heap(Totals<Number> totals) {
  // The older structure's fields wrap around, as glibc's own do.
  const auto add = [](Number& field, size_t more) {
    field = static_cast<Number>(static_cast<size_t>(field) + more);
  };
  const MallocUsage usage = family().heap.usage();
  add(totals.hblks, usage.mapped_blocks);
  add(totals.hblkhd, usage.mapped_bytes);
  add(totals.uordblks, usage.arena_bytes);
  add(totals.fordblks, usage.cached_bytes);
  add(totals.arena, usage.arena_bytes + usage.cached_bytes);
  return totals;
}

size_t held(const MallocUsage& usage) {
  return usage.mapped_bytes + usage.arena_bytes + usage.cached_bytes;
}

/// Writes a line of malloc_info's closing totals, with the heap's share added.
void write_total(const char* line, const MallocUsage& usage, FILE* to) {
  const auto has = [&](const char* text) { return std::strstr(line, text) != nullptr; };
  size_t more_count = 0;
  size_t more_size = 0;
  if (has("<total type=\"mmap\"")) {
    more_count = usage.mapped_blocks;
    more_size = usage.mapped_bytes;
  } else if (has("<total type=\"rest\"")) {
    more_size = usage.cached_bytes;
  } else if (has("<system ") || has("<aspace ")) {
    more_size = usage.arena_bytes + usage.cached_bytes;
  }
  const auto write_number = [&](const char* attribute, size_t more) {
    const char* found = std::strstr(line, attribute);
    if (found == nullptr) return;
    const char* digits = found + std::strlen(attribute);
    char* rest = nullptr;
    const size_t number = std::strtoull(digits, &rest, 10) + more;
    std::fprintf(to, "%.*s%zu", static_cast<int>(digits - line), line, number);
    line = rest;
  };
  write_number("count=\"", more_count);
  write_number("size=\"", more_size);
  std::fprintf(to, "%s\n", line);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

// Under names of their own, since the headers of an older glibc lack the second structure.
Totals<int> trimtab_mallinfo() noexcept asm("mallinfo");
Totals<size_t> trimtab_mallinfo2() noexcept asm("mallinfo2");

Totals<int> trimtab_mallinfo() noexcept { return with_heap(next_mallinfo.get()()); }

Totals<size_t> trimtab_mallinfo2() noexcept {
  auto* next = next_mallinfo2.get();
  return with_heap(next != nullptr ? next() : Totals<size_t>{});
}

int malloc_info(int options, FILE* to) noexcept {
  const MallocUsage usage = family().heap.usage();
  char* text = nullptr;
  size_t size = 0;
  FILE* copy = held(usage) != 0 && options == 0 ? open_memstream(&text, &size) : nullptr;
  if (copy == nullptr) return next_malloc_info.get()(options, to);
  const int result = next_malloc_info.get()(options, copy);
  std::fclose(copy);
  char* place = nullptr;
  bool in_arena = false;
  for (char* line = strtok_r(text, "\n", &place); line != nullptr;
       line = strtok_r(nullptr, "\n", &place)) {
    in_arena = std::strstr(line, "<heap ") != nullptr ||
               (in_arena && std::strstr(line, "</heap>") == nullptr);
    write_total(line, in_arena ? MallocUsage{} : usage, to);
  }
  std::free(text);
  return result;
}

// glibc writes its totals as it goes, so the heap's follow them.
void malloc_stats() noexcept {
  next_malloc_stats.get()();
  const MallocUsage usage = family().heap.usage();
  if (held(usage) == 0) return;
  const Totals<size_t> totals = trimtab_mallinfo2();
  std::fprintf(stderr,
               "Total (incl. Trimtab):\nsystem bytes     = %10zu\nin use bytes     = %10zu\n",
               totals.arena + totals.hblkhd, totals.uordblks + totals.hblkhd);
}

int mallopt(int parameter, int value) noexcept {
  const int accepted = next_mallopt.get()(parameter, value);
  if (accepted != 0) family().heap.tune(parameter, static_cast<size_t>(value));
  return accepted;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
