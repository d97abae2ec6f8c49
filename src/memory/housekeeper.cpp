#include "memory/housekeeper.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>

#include "memory/heap_registry.hpp"
#include "memory/rounds.hpp"
#include "os/clock.hpp"
#include "os/futex.hpp"
#include "os/machine.hpp"
#include "os/system.hpp"
#include "os/thread.hpp"

namespace trimtab::memory::housekeeper {
namespace {

using namespace std::chrono_literals;

constexpr os::Duration kLongestWaitForExit = 100ms;
constexpr os::Duration kRetryAfterRefusal = 1s;

constinit std::atomic<bool> running = false;
constinit std::atomic<bool> wanted_again = false;
constinit os::FutexWord forks_in_progress = 0;
constinit std::atomic<long> thread_id = 0;
constinit std::atomic<os::Duration::rep> next_try = 0;

void keep_house() {
  Rounds rounds;
  while (forks_in_progress == 0) {
    if (rounds.ends_period()) wanted_again = false;
    const std::optional<os::Duration> pause = rounds.make();
    if (!pause) return;
    const timespec nap = os::to_timespec(*pause);
    os::futex_wait(forks_in_progress, 0, &nap);
  }
}

/// Libraries touch much memory as they shut down (PyTorch's CUDA build, 120 MiB), which would come
/// on top of the cache. Exit handlers run newest first, so ours is added anew at each start, up to
/// a bound, to be ahead of the libraries that were loaded since.
void release_at_exit() {
  constexpr int kMostHandlers = 16;
  static constinit std::atomic<int> handlers = 0;
  if (handlers < kMostHandlers && std::atexit([] { HeapRegistry::release_all(); }) == 0) ++handlers;
}

void* run(void* /*unused*/) {
  os::leave_descriptor_table();
  release_at_exit();
  prctl(PR_SET_NAME, "trimtab");
  thread_id = syscall(SYS_gettid);
  do {
    keep_house();
    running = false;
    // A free that came after the last look found the thread running, and so started no other.
  } while (forks_in_progress == 0 && wanted_again && !running.exchange(true));
  return nullptr;
}

bool thread_exists() {
  const long id = thread_id;
  return running || (id != 0 && syscall(SYS_tgkill, getpid(), id, 0) == 0);
}

}  // namespace

void start() {
  if (!wanted_again.load(std::memory_order_relaxed)) wanted_again = true;
  if (running || os::coarse_now().count() < next_try || running.exchange(true)) return;
  if (forks_in_progress != 0) {
    running = false;
  } else if (!os::start_quiet_thread(run)) {
    next_try = (os::coarse_now() + kRetryAfterRefusal).count();
    running = false;
  }
}

void rouse() {
  if (running) os::futex_wake(forks_in_progress, 1);
}

void stop_for_fork() {
  ++forks_in_progress;
  os::futex_wake(forks_in_progress, 1);
  // Not a join: an ending thread may need a lock that another fork handler has taken.
  const os::Duration deadline = os::now() + kLongestWaitForExit;
  const timespec nap = os::to_timespec(20us);
  os::FutexWord never_woken = 0;
  while (thread_exists() && os::now() < deadline) os::futex_wait(never_woken, 0, &nap);
  thread_id = 0;
}

void forked(bool in_child) {
  if (in_child) {
    running = false;
    forks_in_progress = 0;
  } else {
    --forks_in_progress;
  }
}

}  // namespace trimtab::memory::housekeeper
