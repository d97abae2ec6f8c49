// What others in the process see while the heap moves and drops pages.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "blocks.hpp"
#include "kernel_view.hpp"

namespace scenario {
namespace {

constexpr std::size_t kBlock = 8 * kMiB;

template <class Function>
Function* from_watcher(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  CHECK(function != nullptr);
  return reinterpret_cast<Function*>(function);
}

}  // namespace

// The other threads ask for the very addresses that pages are leaving, and get them if the heap
// leaves a hole there even for a moment.
SCENARIO(others_map_while_pages_move) {
  std::atomic<char*> leaving = nullptr;
  const auto map_and_check = [&](const std::stop_token& stop, std::uint64_t seed) {
    while (!stop.stop_requested()) {
      char* range = mapped(kLarge, leaving + seed * 2 * kMiB);
      CHECK(range != nullptr);
      fill(range, kLarge, seed);
      std::this_thread::yield();
      CHECK(holds(range, kLarge, seed) && munmap(range, kLarge) == 0);
    }
  };
  leaving = large(kBlock);
  const std::jthread first(map_and_check, 1);
  const std::jthread second(map_and_check, 2);
  for (std::uint64_t round = 0; round < 100; ++round) {
    char* block = large(kBlock);
    fill(block, kBlock, round);
    char* neighbour = large(kBlock);
    leaving = block;
    void* grown = realloc(block, (3 + round % 5) * kBlock);
    CHECK(grown != nullptr && holds(grown, kBlock, round));
    free(grown);
    free(neighbour);
    if (round % 4 == 0) malloc_trim(0);
  }
  report("moved", heap("moved"));
}

SCENARIO(map_where_pages_were) {
  Blocks blocks(8, kBlock);
  std::vector<char*> ranges = blocks.addresses();
  blocks.free_every_other();
  const Blocks larger(1, 4 * kBlock);
  report("moved", heap("moved"));
  if (word(0) == "trimmed") malloc_trim(0);
  for (char*& range : ranges) {
    range = mapped(kBlock / 2, range + kBlock / 4);
    fill(range, kBlock / 2, 5);
  }
  use_densely(64 * kMiB);
  churn(1, 100);
  malloc_trim(0);
  for (char* range : ranges) CHECK(holds(range, kBlock / 2, 5));
  CHECK(blocks.intact() && larger.intact());
}

// Like a network library, this keeps a block registered after it is freed, until told otherwise.
SCENARIO(watched) {
  const std::string_view event = word(0);
  Blocks blocks(12, kBlock);
  const std::vector<char*> registered = blocks.addresses();
  char* growing = large(kBlock);
  fill(growing, kBlock, 1);
  const Blocks neighbour(1, kBlock);
  from_watcher<void()>("watcher_start")();

  const auto pages_gone = [&](bool unseen_only) {
    int count = 0;
    for (char* block : event == "realloc" ? std::vector{growing} : registered) {
      for (char* page = block; page < block + kBlock; page += kLarge) {
        const bool seen = from_watcher<bool(void*)>("watcher_saw")(page);
        count += !in_memory(page) && !(unseen_only && seen) ? 1 : 0;
      }
    }
    return count;
  };
  if (event != "realloc") blocks.free_every_other();
  if (event == "realloc") CHECK(realloc(growing, 8 * kBlock) != nullptr);
  if (event == "move") large(6 * kBlock);
  if (event == "trim") malloc_trim(0);
  if (event == "fork") CHECK(in_child([] {}));
  if (event == "idle") CHECK(eventually([&] { return pages_gone(false) > 0; }));
  report("gone", pages_gone(false));
  report("unseen", pages_gone(true));
  churn(1, 50);
  CHECK(blocks.intact() && neighbour.intact());
  report("served", heap("allocations"));
}

}  // namespace scenario
