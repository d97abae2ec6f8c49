// Cached memory going back to the system, and the thread that sees to it.
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "blocks.hpp"
#include "kernel_view.hpp"

namespace scenario {
namespace {

constexpr std::size_t kMuch = 96 * kMiB;
constexpr std::int64_t kLittle = 32 * kMiB;

bool housekeeper_starts() {
  return eventually([] { return !housekeeper().empty(); }, 3);
}

void cache_and_idle(const std::string& who) {
  use_densely(kMuch);
  report(who + "cached", resident());
  report(who + "started", housekeeper_starts());
  report(who + "returned", eventually([] { return resident() < kLittle; }));
}

}  // namespace

SCENARIO(idle) {
  const Blocks kept(3, kMiB + 8);
  cache_and_idle("");
  report("ended", eventually([] { return thread_count() == 1; }));
  CHECK(kept.intact());
  use_densely(kMuch);
  report("started_again", housekeeper_starts());
}

// Arguments: how many blocks to free, and their size. Per-thread caches must not hide them.
SCENARIO(few_blocks_freed) {
  {
    const Blocks blocks(number(0), number(1));
  }
  report("started", housekeeper_starts());
}

SCENARIO(idle_beside_a_busy_loop) {
  use_densely(kMuch);
  report("returned", eventually([] {
           const Blocks busy(1, 4 * kMiB);
           return resident() < kLittle;
         }));
}

SCENARIO(idle_after_fork) {
  use_densely(kMuch);
  CHECK(housekeeper_starts());
  const int child = start_child([] { cache_and_idle("child_"); });
  cache_and_idle("parent_");
  CHECK(succeeded(child));
}

// A process ends with its last thread, so a housekeeping thread that stayed would hang it.
SCENARIO(main_thread_leaves) {
  use_densely(kMuch);
  report("started", housekeeper_starts());
  pthread_exit(nullptr);
}

SCENARIO(trim) {
  std::thread([] {}).join();  // Without one, the heap gives back at once what glibc would.
  const auto before = resident();
  Blocks blocks(kMuch / number(0), number(0));
  blocks.free_every_other();
  report("cached", resident() - before);
  report("result", malloc_trim(0));
  report("trimmed", resident() - before);
  report("released", heap("released"));
  CHECK(blocks.intact());
  churn(1, 50);
}

SCENARIO(threads_by_amount_cached) {
  use_densely(8 * kMiB, 20);
  report("little_cached", thread_count());
  {
    const Blocks live(12, 8 * kMiB);
    report("much_live", thread_count());
  }
  report("named", housekeeper_starts());
  use_densely(kMuch, 2);
  report("much_cached", thread_count());
}

SCENARIO(signals) {
  const auto blocked = [](const std::string& task) {
    return field(task + "/status", "SigBlk", 16);
  };
  const auto own_mask = blocked("/proc/thread-self");
  use_densely(kMuch);
  CHECK(housekeeper_starts());
  report("own_mask_kept", blocked("/proc/thread-self") == own_mask);
  report("blocked", blocked(housekeeper()));

  // If any thread took this signal, it would end the process.
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  int received = 0;
  CHECK(pthread_sigmask(SIG_BLOCK, &set, nullptr) == 0 && kill(getpid(), SIGTERM) == 0);
  CHECK(sigwait(&set, &received) == 0);
  report("received", received);
  // glibc makes this call on every thread, by a signal of its own, and waits for them all.
  CHECK(setgid(getgid()) == 0);
}

// The next two take the limit of the cgroup that they run in.
SCENARIO(others_fill_the_cgroup) {
  const std::size_t half = number(0) / 2;
  use_densely(half);
  const auto freed_at = std::chrono::steady_clock::now();
  report("cached", heap("held"));
  const std::size_t nearly_half = half - 12 * kMiB;
  fill(mapped(nearly_half), nearly_half, 1);
  CHECK(eventually([] { return heap("held") < kLittle; }));
  report("milliseconds",
         (std::chrono::steady_clock::now() - freed_at) / std::chrono::milliseconds(1));
  fill(mapped(half / 2), half / 2, 2);
}

// Only about half of each hole is a whole page that can move. Unless the rest goes back first, the
// kernel kills the process.
SCENARIO(heap_grows_in_a_full_cgroup) {
  Blocks holes(number(0) * 3 / 4 / (4 * kMiB), 4 * kMiB);
  holes.free_every_other();
  const Blocks larger(1, number(0) / 2);
  report("intact", holes.intact() && larger.intact());
}

SCENARIO(resident_at_exit) {
  CHECK(std::atexit([] { report("resident", resident()); }) == 0);
  use_densely(kMuch);
  report("started", housekeeper_starts());
}

SCENARIO(descriptors_while_housekeeping) {
  use_densely(kMuch);
  report("started", housekeeper_starts());
  const int lowest = dup(STDIN_FILENO);
  close(lowest);
  int surprises = 0;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (std::chrono::steady_clock::now() < end) {
    const int descriptor = dup(STDIN_FILENO);
    surprises += descriptor == lowest ? 0 : 1;
    close(descriptor);
  }
  report("surprises", surprises);
}

}  // namespace scenario
