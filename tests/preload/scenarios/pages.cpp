// What blocks cost in pages and faults.
#include <algorithm>
#include <cstdlib>
#include <random>

#include "blocks.hpp"
#include "kernel_view.hpp"

namespace scenario {
namespace {

/// The same tensor-like lifetimes and sizes for the same seed.
void training_step(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<char*> live(8);
  for (int i = 0; i < 24; ++i) {
    char*& block = live[random() % live.size()];
    const std::size_t size = kLarge + random() % (12 * kMiB);
    free(block);
    block = large(size);
    fill(block, size, 1);
  }
  for (char* block : live) free(block);
}

}  // namespace

// Arguments: the size of a block that comes first, to shift this one off a page boundary.
SCENARIO(realloc_past_a_neighbour) {
  constexpr std::size_t kSize = 64 * kMiB;
  if (number(0) != 0) large(number(0));
  char* block = large(kSize);
  fill(block, kSize, 7);
  const Blocks neighbour(1, 8 * kMiB);
  const auto old_address = reinterpret_cast<std::uintptr_t>(block);
  const auto moved = heap("moved");
  const auto memory = resident();
  const auto before = faults();
  void* grown = realloc(block, 4 * kSize);
  report("faults", faults() - before);
  report("growth", resident() - memory);
  report("moved", heap("moved") - moved);
  report("new_address", reinterpret_cast<std::uintptr_t>(grown) != old_address);
  CHECK(grown != nullptr && holds(grown, kSize, 7) && neighbour.intact());
  free(grown);
}

SCENARIO(realloc_shrinks) {
  char* block = large(64 * kMiB);
  fill(block, 64 * kMiB, 1);
  void* shrunk = realloc(block, 4 * kMiB);
  const Blocks others(7, 8 * kMiB);
  CHECK(holds(shrunk, 4 * kMiB, 1));
  report("peak_held", heap("peak_held"));
  free(shrunk);
}

// Arguments: malloc, calloc or realloc; the size of a block.
SCENARIO(untouched_blocks) {
  const std::size_t size = number(1);
  const auto before = resident();
  for (std::size_t total = 0; total < kGiB; total += size) {
    if (word(0) == "malloc") large(size);
    if (word(0) == "calloc") owed(calloc(1, size));
    if (word(0) == "realloc") owed(realloc(malloc(size / 2), size));
  }
  report("growth", resident() - before);
}

SCENARIO(calloc_after_reuse) {
  const std::size_t size = number(0);
  Blocks dirty(48 * kMiB / size, size);
  dirty.free_every_other();
  const auto held = heap("held");
  // The first fits a hole. The others need pages from several, and in the end fresh ones too.
  for (const std::size_t wanted : {size, size / 2 + kLarge, 3 * size + 8, 64 * kMiB}) {
    char* block = owed(calloc(1, wanted));
    CHECK(all_zero(block, wanted));
    if (wanted == size) report("growth", heap("held") - held);
    fill(block, wanted, 1);
    free(block);
  }
  CHECK(dirty.intact());
}

// Arguments: the size of a buffer; whether each is touched "at-once" or "later"; the dense phase
// that comes first: "none", "freed" or "live". It touches a byte every 2 MiB of 1 GiB of buffers.
SCENARIO(sparse_use) {
  const std::size_t size = number(0);
  if (word(2) != "none") use_densely(64 * kMiB, 3);
  const Blocks dense(word(2) == "live" ? 12 : 0, 8 * kMiB);
  const auto touch = [&](char* buffer) {
    for (std::size_t offset = 0; offset < size; offset += 2 * kMiB) buffer[offset] = 1;
  };
  std::vector<char*> buffers(kGiB / size);
  const auto before = resident();
  for (char*& buffer : buffers) {
    buffer = large(size);
    if (word(1) == "at-once") touch(buffer);
  }
  std::ranges::for_each(buffers, touch);
  report("growth", resident() - before);
}

SCENARIO(dense_use) {
  const std::size_t size = number(0);
  std::int64_t huge = 0;
  const auto mostly_huge = [&] {
    const Blocks blocks(128 * kMiB / size, size);
    huge = on_huge_pages();
    return huge >= std::int64_t{96 * kMiB};
  };
  eventually(mostly_huge, 45);
  report("huge", huge);
}

SCENARIO(warm_loop) {
  for (int step = 0; step < 3; ++step) training_step(number(0));
  const auto memory = resident();
  const auto before = faults();
  for (int step = 0; step < 5; ++step) training_step(number(0));
  report("faults", faults() - before);
  report("new_pages",
         std::max<std::int64_t>(resident() - memory, 0) / static_cast<std::int64_t>(page_size()));
}

SCENARIO(larger_blocks_after_fragmentation) {
  Blocks small(8, 16 * kMiB);
  small.free_every_other();
  const auto before = resident();
  const Blocks larger(2, 32 * kMiB);
  report("growth", resident() - before);
  report("moved", heap("moved"));
  CHECK(small.intact() && larger.intact());
}

}  // namespace scenario
