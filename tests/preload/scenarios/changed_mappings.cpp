// A program changes how its block is mapped. glibc unmaps a large block on free, so programs get
// away with never changing it back.
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "blocks.hpp"
#include "kernel_view.hpp"

namespace scenario {
namespace {

using std::size_t;

/// A multiple of any page size, and within the usual limit on locked memory when it is all locked.
constexpr size_t kPart = 64 * kKiB;

struct Change {
  const char* flag;  ///< How `mapping_flags` shows it.
  bool (*apply)(void* start, size_t size);
};

int file() {
  static const int descriptor = memfd_create("mapped", 0);
  return descriptor;
}

bool map_file(void* start, size_t size) {
  return ftruncate(file(), static_cast<off_t>(size)) == 0 &&
         mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file(), 0) == start;
}

bool map_shared(void* start, size_t size) {
  constexpr int kFlags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
  return mmap64(start, size, PROT_READ | PROT_WRITE, kFlags, -1, 0) == start;
}

bool remap_onto(void* start, size_t size) {
  void* source = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return mremap(source, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start;
}

bool locked(int result) {
  if (result != 0) skip("this process may not lock that much memory");
  return true;
}

Change change_named(std::string_view name) {
  const std::map<std::string_view, Change> changes = {
      {"dontfork", {"dc", [](void* p, size_t n) { return madvise(p, n, MADV_DONTFORK) == 0; }}},
      {"wipeonfork", {"wf", [](void* p, size_t n) { return madvise(p, n, MADV_WIPEONFORK) == 0; }}},
      {"dontdump", {"dd", [](void* p, size_t n) { return madvise(p, n, MADV_DONTDUMP) == 0; }}},
      {"read-only", {"no-write", [](void* p, size_t n) { return mprotect(p, n, PROT_READ) == 0; }}},
      {"no-access", {"no-write", [](void* p, size_t n) { return mprotect(p, n, PROT_NONE) == 0; }}},
      {"executable",
       {"ex",
        [](void* p, size_t n) { return mprotect(p, n, PROT_READ | PROT_WRITE | PROT_EXEC) == 0; }}},
      {"mlock", {"lo", [](void* p, size_t n) { return locked(mlock(p, n)); }}},
      {"mlock2", {"lo", [](void* p, size_t n) { return locked(mlock2(p, n, MLOCK_ONFAULT)); }}},
      {"map-file", {"file", map_file}},
      {"map-shared", {"sh", map_shared}},
      {"remap-onto", {"no-write", remap_onto}},
  };
  return changes.at(name);
}

char* whole_pages(size_t size) {
  char* block = owed(memalign(kPart, size));
  fill(block, size, 1);
  return block;
}

bool shows(const Change& change, const void* start, size_t size) {
  return mapping_flags(start, size).contains(change.flag);
}

}  // namespace

// Arguments: the change; the size of the block; whether to change "all" of it or a "part".
SCENARIO(change_then_free) {
  const Change change = change_named(word(0));
  const size_t size = number(1);
  const Blocks before(1, size);
  char* block = whole_pages(size);
  const Blocks after(1, size);
  CHECK(word(2) == "all" ? change.apply(block, size) : change.apply(block + kPart, kPart));
  CHECK(shows(change, block, size));
  free(block);

  const Blocks later(4, size);
  int affected = 0;
  for (char* address : later.addresses()) affected += shows(change, address, size) ? 1 : 0;
  report("affected", affected);
  CHECK(before.intact() && after.intact());
  CHECK(in_child([&] { CHECK(later.intact() && before.intact() && after.intact()); }));
}

// The neighbours share a huge page with the block.
SCENARIO(change_then_free_neighbours) {
  const Change change = change_named(word(0));
  char* before = whole_pages(kLarge);
  char* block = whole_pages(kLarge);
  char* after = whole_pages(kLarge);
  for (char* each : {before, block, after}) CHECK(change.apply(each, kLarge));
  free(before);
  free(after);
  churn(1, 30);
  malloc_trim(0);
  report("kept", shows(change, block, 1) && shows(change, block + kLarge - 1, 1));
}

// The block now spans several mappings, which older kernels refuse to move in one call.
SCENARIO(change_then_realloc) {
  constexpr size_t kSize = 8 * kMiB;
  const Change change = change_named(word(0));
  char* block = whole_pages(kSize);
  const Blocks neighbour(1, kSize);
  CHECK(change.apply(block + 3 * kMiB, kPart));
  void* grown = realloc(block, 4 * kSize);
  CHECK(grown != nullptr && holds(grown, kSize, 1));
  free(grown);

  const Blocks later(8, kSize);
  int affected = 0;
  for (char* address : later.addresses()) affected += shows(change, address, kSize) ? 1 : 0;
  report("affected", affected);
}

SCENARIO(map_file_then_free) {
  constexpr size_t kSize = 4 * kMiB;
  char* block = whole_pages(kSize);
  CHECK(map_file(block, kSize));
  fill(block, kSize, 9);
  free(block);
  CHECK(all_zero(owed(calloc(1, kSize)), kSize));
  use_densely(16 * kMiB);
  malloc_trim(0);
  report("file_intact", holds(mmap(nullptr, kSize, PROT_READ, MAP_SHARED, file(), 0), kSize, 9));
}

SCENARIO(refuse_huge_pages_then_free) {
  constexpr size_t kSize = 64 * kMiB;
  use_densely(kSize, 2);
  malloc_trim(0);
  char* block = owed(memalign(kPart, kSize));
  CHECK(madvise(block, kSize, MADV_NOHUGEPAGE) == 0);
  fill(block, kSize, 1);
  const Blocks meanwhile(2, kLarge);
  usleep(200'000);  // For the housekeeper, which makes dense pages huge.
  report("huge_while_refused", mapping_flags(block, kSize).contains("huge"));
  free(block);
  use_densely(kSize, 3);
  const Blocks later(8, kSize / 8);
  eventually(
      [] {
        const Blocks step(5, kLarge);
        return on_huge_pages() >= std::int64_t{48 * kMiB};
      },
      45);
  report("huge_afterwards", on_huge_pages());
}

SCENARIO(discard_part_of_a_block) {
  use_densely(32 * kMiB, 2);
  char* block = whole_pages(8 * kMiB);
  CHECK(madvise(block + kMiB, 4 * kMiB, MADV_DONTNEED) == 0);
  report("discarded", !in_memory(block + 2 * kMiB) && all_zero(block + kMiB, 4 * kMiB));
  CHECK(holds(block, kMiB, 1));
}

// The kernel refuses to discard locked pages, so they are not zero just because the heap asked.
SCENARIO(lock_everything) {
  use_densely(16 * kMiB);
  if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0 || geteuid() != 0) {
    skip("this process may not lock all its memory");
  }
  churn(1, 100);
  malloc_trim(0);
  char* block = owed(calloc(1, 32 * kMiB));
  report("locked", mapping_flags(block, 32 * kMiB).contains("lo"));
  CHECK(all_zero(block, 32 * kMiB));
}

}  // namespace scenario
