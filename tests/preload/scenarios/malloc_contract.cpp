// The corners of the malloc family's contract.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "blocks.hpp"
#include "kernel_view.hpp"

namespace scenario {
namespace {

using std::size_t;

/// Reports -1 for a block, and errno for a null pointer.
void outcome(const std::string& call, const std::function<void*()>& take) {
  errno = 0;
  void* block = take();
  report(call, block != nullptr ? -1 : errno);
  free(block);
}

void posix_memalign_outcome(const std::string& call, size_t alignment, size_t size) {
  char untouched = 0;
  void* block = &untouched;
  const int error = posix_memalign(&block, alignment, size);
  report(call, error != 0 ? error : -1);
  CHECK(error == 0 || block == &untouched);
  if (error == 0) free(block);
}

void realloc_outcome(const std::string& call, size_t from,
                     const std::function<void*(void*)>& grow) {
  void* block = malloc(from);
  fill(block, from, 1);
  outcome(call, [&] {
    void* grown = grow(block);
    CHECK(holds(grown != nullptr ? grown : block, from, 1));
    if (grown == nullptr) free(block);
    return grown;
  });
}

}  // namespace

SCENARIO(edge_arguments) {
  free(nullptr);
  operator delete(nullptr);
  report("usable(null)", malloc_usable_size(nullptr));
  for (const size_t size : {size_t{0}, size_t{1}, kSmall, kLarge + 1, 5 * kMiB - 1}) {
    const std::string n = std::to_string(size) + ")";
    outcome("malloc(" + n, [&] { return malloc(size); });
    outcome("calloc(0," + n, [&] { return calloc(0, size); });
    outcome("realloc(null," + n, [&] { return realloc(nullptr, size); });
    outcome("realloc-to-0(" + n, [&] { return realloc(malloc(size), 0); });
    outcome("reallocarray-to-0(" + n, [&] { return reallocarray(malloc(size), 0, 8); });
    outcome("valloc(" + n, [&] { return valloc(size); });
    outcome("pvalloc(" + n, [&] {
      void* block = pvalloc(size);
      CHECK(malloc_usable_size(block) >= (size + page_size() - 1) / page_size() * page_size());
      return block;
    });
    for (const size_t alignment : {size_t{0}, size_t{1}, size_t{4}, size_t{24}, 3 * kMiB,
                                   kImpossible, SIZE_MAX / 2 + 1, SIZE_MAX}) {
      const std::string both = std::to_string(alignment) + "," + n;
      outcome("aligned_alloc(" + both, [&] { return aligned_alloc(alignment, size); });
      outcome("memalign(" + both, [&] { return memalign(alignment, size); });
      posix_memalign_outcome("posix_memalign(" + both, alignment, size);
    }
  }
  free(large(kLarge));
  report("leaked", heap("live"));
}

SCENARIO(impossible_requests) {
  struct sysinfo machine{};
  CHECK(sysinfo(&machine) == 0);
  // This one fits the address space, so only the kernel's accounting can refuse it.
  const size_t beyond_memory = 2 * (machine.totalram + machine.totalswap) * machine.mem_unit;
  const Blocks kept(4, 4 * kMiB);
  for (const size_t size : {beyond_memory, kImpossible, SIZE_MAX / 2, SIZE_MAX / 2 + 1,
                            SIZE_MAX - 2 * kMiB, SIZE_MAX - 4 * kKiB, SIZE_MAX}) {
    const std::string n = std::string(":").append(std::to_string(size));
    use_densely(16 * kMiB);
    outcome("malloc" + n, [&] { return malloc(size); });
    outcome("calloc" + n, [&] { return calloc(1, size); });
    outcome("aligned_alloc" + n, [&] { return aligned_alloc(64, size); });
    outcome("memalign" + n, [&] { return memalign(4 * kMiB, size); });
    outcome("valloc" + n, [&] { return valloc(size); });
    outcome("pvalloc" + n, [&] { return pvalloc(size); });
    posix_memalign_outcome("posix_memalign" + n, 64, size);
    for (const size_t from : {kSmall, kLarge, 5 * kMiB}) {
      realloc_outcome("realloc-" + std::to_string(from) + n, from,
                      [&](void* block) { return realloc(block, size); });
    }
  }
  // The product wraps around to a size that the heap would serve.
  const volatile size_t count = SIZE_MAX / 2 + 1 + kLarge;
  outcome("calloc:overflow", [&] { return calloc(count, 2); });
  realloc_outcome("reallocarray:overflow", kLarge,
                  [&](void* block) { return reallocarray(block, count, 2); });
  churn(1, 50);
  CHECK(kept.intact());
}

SCENARIO(alignments) {
  for (size_t alignment = sizeof(void*); alignment <= kGiB; alignment *= 2) {
    for (const size_t size : {kLarge + 8, 3 * kMiB}) {
      void* first = nullptr;
      CHECK(posix_memalign(&first, alignment, size) == 0);
      for (void* block : {first, aligned_alloc(alignment, size), memalign(alignment, size)}) {
        CHECK(aligned(owed(block), alignment));
        fill(block, size, 1);
        free(block);
      }
    }
  }
  report("peak_held", heap("peak_held"));
}

SCENARIO(errno_across_free) {
  const auto free_and_check = [](void* block) {
    errno = EDOM;
    free(block);
    CHECK(errno == EDOM);
  };
  // The last size leaves enough cached to start the housekeeping thread.
  for (const size_t size : {kSmall, kLarge, 4 * kMiB, 64 * kMiB}) {
    void* block = malloc(size);
    fill(block, size, 1);
    free_and_check(block);
  }
  char* changed = owed(valloc(4 * kMiB));
  CHECK(mprotect(changed + kMiB, kMiB, PROT_READ) == 0);
  free_and_check(changed);
}

// Arguments: the size at which the block starts.
SCENARIO(realloc_up_and_down) {
  size_t size = number(0);
  void* block = malloc(size);
  fill(block, size, size);
  const auto resize = [&](size_t next) {
    void* resized = realloc(block, next);
    CHECK(resized != nullptr && holds(resized, std::min(size, next), size));
    block = resized;
    CHECK(aligned(block, alignof(std::max_align_t)) && malloc_usable_size(block) >= next);
    size = next;
    fill(block, size, size);
  };
  while (size < 8 * kMiB) resize(size + size / 3);
  report("live_when_large", heap("live"));
  while (size > 100) resize(size - size / 4);
  report("live_when_small", heap("live"));
  for (const size_t next : {8 * kMiB, size_t{1}, kLarge, kSmall}) resize(next);
  free(block);
  free(large(16 * kMiB));
  report("leaked", heap("live"));
}

SCENARIO(blocks_from_inside_libc) {
  constexpr size_t kSize = 40 * kMiB;  // glibc's threshold never rises this far.
  char* text = nullptr;
  size_t size = 0;
  FILE* stream = open_memstream(&text, &size);
  CHECK(fprintf(stream, "%*s", static_cast<int>(kSize), "end") > 0 && fclose(stream) == 0);
  char* copy = owed(strdup(owed(text)));
  CHECK(size == kSize && std::string_view(copy).ends_with(" end"));
  report("live", heap("live"));
  free(text);
  free(copy);
  report("leaked", heap("live"));
}

}  // namespace scenario
