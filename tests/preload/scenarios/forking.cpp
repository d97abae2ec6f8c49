// fork, at rest and at the worst moments.
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>

#include "blocks.hpp"
#include "kernel_view.hpp"

namespace scenario {
namespace {

/// A child that keeps its copy of the parent's pages until `finish`, and then runs `last`.
class WaitingChild {
 public:
  explicit WaitingChild(const std::function<void()>& last) {
    CHECK(pipe(pipe_.data()) == 0);
    child_ = start_child([&] {
      char byte = 0;
      close(pipe_[1]);
      CHECK(read(pipe_[0], &byte, 1) == 0);
      last();
    });
  }

  bool finish() {
    for (const int end : pipe_) close(end);
    return succeeded(child_);
  }

 private:
  std::array<int, 2> pipe_{};
  int child_ = 0;
};

/// Takes each of the heap's paths, and touches little so that it is mostly inside the heap. The
/// blocks are not owed: while a fork is under way, the heap may pass a request on rather than wait.
void use_heap() {
  void* block = malloc(3 * kMiB);
  fill(block, kSmall, 1);
  free(malloc(kLarge));
  void* grown = realloc(block, 40 * kMiB);
  CHECK(grown != nullptr && holds(grown, kSmall, 1));
  free(grown);
}

std::jthread repeat(const std::function<void()>& body) {
  return std::jthread([body](const std::stop_token& stop) {
    while (!stop.stop_requested()) body();
  });
}

void fork_often() {
  int children = 0;
  const auto be_served = [] {
    const auto before = heap("allocations");
    use_heap();
    free(calloc(1, 50 * kMiB));  // Of a kind that no earlier block has got left to glibc.
    CHECK(heap("allocations") > before);
  };
  heap("allocations");  // A child must not be the first to look the function up.
  for (int i = 0; i < 40; ++i) {
    use_heap();
    children += in_child(be_served) ? 1 : 0;
  }
  report("children", children);
}

std::mutex library_lock;

void add_handlers(std::string_view kind) {
  if (kind == "allocate") {
    static void* from_prepare = nullptr;
    const auto after = [] {
      CHECK(holds(from_prepare, kMiB, 3));
      free(from_prepare);
      use_heap();
    };
    const auto prepare = [] {
      use_heap();
      from_prepare = malloc(kMiB);
      fill(from_prepare, kMiB, 3);
    };
    CHECK(pthread_atfork(prepare, after, after) == 0);
  } else {
    const auto unlock = [] { library_lock.unlock(); };
    CHECK(pthread_atfork([] { library_lock.lock(); }, unlock, unlock) == 0);
  }
}

// This runs before any library's constructor. Handlers that are added first prepare last, so these
// run when the heap has already prepared for the fork.
void add_early_handlers(int argc, char** argv, char** /*environment*/) {
  if (argc == 4 && std::string_view(argv[3]) == "before-trimtab") add_handlers(argv[2]);
}
[[gnu::used, gnu::section(".preinit_array")]] const auto kEarly = add_early_handlers;

}  // namespace

SCENARIO(fork_and_write) {
  Blocks blocks(8, number(0));
  blocks.free_every_other();
  const Blocks on_moved_pages(1, 3 * number(0));
  WaitingChild child([&] {
    CHECK(blocks.intact() && on_moved_pages.intact());
    blocks.refill(200);
    const auto before = heap("allocations");
    churn(1, 50);
    report("child_allocations", heap("allocations") - before);
    CHECK(in_child([&] { CHECK(blocks.intact()); }));
  });
  blocks.refill(100);
  churn(2, 50);
  report("child_saw_its_own_bytes", child.finish());
  report("parent_saw_its_own_bytes", blocks.intact() && on_moved_pages.intact());
}

SCENARIO(fork_with_much_cached) {
  const Blocks live(2, 8 * kMiB);
  use_densely(96 * kMiB);
  report("parent", resident());
  CHECK(in_child([] {
    report("child", resident());
    CHECK(all_zero(owed(calloc(1, 96 * kMiB)), 96 * kMiB));
  }));
}

// As in training with workers that are forked for each epoch. A write to a page that a child still
// shares splits the huge page.
SCENARIO(huge_pages_across_forks) {
  constexpr std::size_t kActivations = 32 * kMiB;
  use_densely(96 * kMiB, 3);
  Blocks weights(8, 8 * kMiB);
  const auto huge_in_a_step = [&] {
    weights.refill(1);
    const Blocks activations(4, kActivations / 4);
    return on_huge_pages();
  };
  eventually([&] { return huge_in_a_step() >= std::int64_t{72 * kMiB}; }, 45);
  const auto before = huge_in_a_step();
  report("before", before);
  for (int epoch = 0; epoch < 2; ++epoch) {
    WaitingChild worker([] {});
    huge_in_a_step();
    CHECK(worker.finish());
  }
  eventually([&] { return huge_in_a_step() >= before * 9 / 10; }, 45);
  report("after", huge_in_a_step());
}

SCENARIO(fork_while_threads_allocate) {
  const auto first = repeat(use_heap);
  const auto second = repeat([] { free(calloc(1, kLarge)); });
  const auto third = repeat([] {
    use_heap();
    malloc_trim(0);
  });
  fork_often();
}

SCENARIO(fork_on_two_threads) {
  const auto other = repeat([] {
    use_heap();
    CHECK(in_child(use_heap));
  });
  fork_often();
}

// Arguments: whether handlers "allocate" or "lock"; whether they come "before-trimtab".
SCENARIO(fork_with_handlers) {
  use_heap();
  if (word(1) != "before-trimtab") add_handlers(word(0));
  const auto other = repeat([] {
    {
      const std::scoped_lock lock(library_lock);
      use_heap();
    }
    usleep(50);  // The lock is not fair.
  });
  fork_often();
}

// fork takes the list of streams after the handlers have run. fflush holds that list while it waits
// for a stream, and getline holds the stream while it allocates.
SCENARIO(fork_while_stdio_allocates) {
  std::string text(2 * kMiB, 'x');
  FILE* stream = fmemopen(text.data(), text.size(), "r");
  const auto reader = repeat([&] {
    char* line = nullptr;
    std::size_t capacity = 0;
    CHECK(fseek(stream, 0, SEEK_SET) == 0 && getline(&line, &capacity, stream) > 0);
    free(line);
    usleep(1);  // A stream's lock is unfair, and would starve fflush with or without Trimtab.
  });
  const auto flusher = repeat([] {
    CHECK(fflush(nullptr) == 0);
    usleep(50);
  });
  fork_often();
}

// As RDMA libraries do with the buffers that they register.
SCENARIO(fork_without_a_block) {
  constexpr std::size_t kSize = 256 * kMiB + kLarge;
  char* block = owed(valloc(kSize));
  CHECK(madvise(block, kSize, MADV_DONTFORK) == 0);
  CHECK(in_child([] { std::thread([] { free(malloc(kSmall)); }).join(); }));
}

}  // namespace scenario
