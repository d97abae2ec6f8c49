// Life under limits: on address space, on huge pages and on the number of mappings.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <new>
#include <random>

#include "blocks.hpp"
#include "kernel_view.hpp"

namespace scenario {
namespace {

/// Takes `total` bytes in blocks of `size`, and frees them. False if they did not all fit.
bool fits(std::size_t total, std::size_t size) {
  void* newest = nullptr;  // Each block starts with the address of the one before.
  std::size_t taken = 0;
  for (; taken + size <= total; taken += size) {
    void* block = malloc(size);
    if (block == nullptr) break;
    *static_cast<void**>(block) = newest;
    newest = block;
  }
  while (newest != nullptr) {
    void* older = *static_cast<void**>(newest);
    free(newest);
    newest = older;
  }
  return taken + size > total;
}

bool fits_as(std::string_view shape, std::size_t total) {
  if (shape == "one-block") return fits(total, total);
  if (shape == "many-blocks") return fits(total, kLarge + 8);
  if (shape == "odd-blocks") return fits(total, 2 * kMiB + 8);
  if (shape == "small-blocks") return fits(total, 30 * kKiB);
  if (shape == "direct-mmap") return mapped(total) != nullptr;
  CHECK(shape == "realloc");  // There is no room for the old and the new block at once.
  void* block = malloc(total / 2);
  void* neighbour = malloc(kLarge);
  if (block == nullptr) return false;
  fill(block, kMiB, 1);
  void* grown = realloc(block, total);
  const bool intact = grown != nullptr && holds(grown, kMiB, 1);
  free(grown != nullptr ? grown : block);
  free(neighbour);
  return intact;
}

void limit_address_space(std::size_t size) {
  const rlimit limit{size, size};
  CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

std::vector<void*> reserve;

}  // namespace

// Arguments: the shape of what should fit; its size; a limit to set in mid-run, or 0.
SCENARIO(fit_after_freeing) {
  const std::size_t total = number(1);
  free(large(kLarge));
  CHECK(fits(total, 8 * kMiB));
  if (number(2) != 0) limit_address_space(number(2));
  report("fits", fits_as(word(0), total));
}

SCENARIO(run_out_of_address_space) {
  const Blocks kept(2, 4 * kMiB);
  for (const std::size_t size : {64 * kMiB, kLarge}) CHECK(!fits(kImpossible, size));
  errno = 0;
  CHECK(malloc(kGiB) == nullptr);  // NOLINT(clang-analyzer-unix.Malloc)
  report("errno", errno);
  churn(1, 50);
  CHECK(kept.intact());
}

SCENARIO(new_handler_makes_room) {
  while (reserve.size() * 4 * kMiB < number(0)) reserve.push_back(malloc(4 * kMiB));
  std::set_new_handler([] {
    report("handler_ran", true);
    for (void* block : reserve) free(block);
    std::set_new_handler(nullptr);
  });
  operator delete(operator new(number(0)));
}

SCENARIO(address_space_of_one_block) {
  const auto before = address_space();
  large(kMiB);
  report("before", before);
  report("after", address_space());
}

SCENARIO(huge_pages_off) {
  if (word(0) == "in-mid-run") {
    use_densely(64 * kMiB, 2);
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    malloc_trim(0);
  }
  CHECK(prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1);
  churn(1, 100);
  CHECK(in_child([] { churn(2, 20); }));
  use_densely(64 * kMiB, 2);
  const auto before = faults();
  use_densely(64 * kMiB);
  report("warm_faults", faults() - before);
  report("huge", on_huge_pages());
}

// Arguments: how many more mappings the kernel will allow.
SCENARIO(near_the_mapping_limit) {
  std::size_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  if (limit > 2 * kMiB) skip("the limit on mappings is too high to reach");
  Blocks early(8, 4 * kMiB);
  early.free_every_other();

  // Every other page gets another protection, which makes two more mappings each time.
  const std::size_t stride = 2 * page_size();
  const std::size_t size = (limit / 2 + 1) * stride;
  char* range =
      static_cast<char*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* page = range + page_size();
  while (mprotect(page, page_size(), PROT_READ) == 0) page += stride;
  CHECK(errno == ENOMEM && page < range + size);
  for (std::size_t spare = 0; spare < number(0); spare += 2) {
    page -= stride;
    CHECK(mprotect(page, page_size(), PROT_NONE) == 0);
  }

  // The heap may pass these on, so they are not counted as its own.
  forgive([&] {
    const Blocks larger(2, 12 * kMiB);
    churn(1, 150);
    malloc_trim(0);
    CHECK(larger.intact() && early.intact());
  });
  CHECK(munmap(range, size) == 0);
  // Counting mappings is slow, so the heap looks again only every few hundred requests.
  for (int i = 0; i < 512; ++i) free(malloc(64 * kMiB));
  const auto before = heap("allocations");
  const Blocks afterwards(4, 40 * kMiB);
  report("served_afterwards", heap("allocations") - before);
}

SCENARIO(mappings_after_long_use) {
  std::mt19937_64 random(number(0));
  std::vector<char*> live(32);
  const auto before = mapping_count();
  for (int step = 0; step < 20000; ++step) {
    char*& block = live[random() % live.size()];
    free(block);
    block = large(kLarge + random() % (16 * kMiB));
  }
  report("mappings", mapping_count() - before);
  report("address_space", address_space());
  report("peak_held", heap("peak_held"));
}

}  // namespace scenario
