#include "hooks/openmp/watchdog.hpp"

#include "hooks/openmp/caller.hpp"
#include "hooks/openmp/spin_wait.hpp"
#include "os/thread.hpp"

namespace trimtab::hooks::openmp {
namespace {

/// A look costs up to 30 µs of processor time, which is under 1% of this.
constexpr os::Duration kDoze = std::chrono::milliseconds(4);
/// After this many looks without a moved region, waking it is the cheaper way.
constexpr int kIdleLooks = 4;

enum State : std::uint32_t { kAbsent, kStarting, kDozing, kAsleep, kRefused };
constinit os::FutexWord state = kAbsent;

bool look() {
  const os::Duration now = os::now();
  bool active = false;
  for (Caller* caller = Caller::first(); caller != nullptr; caller = caller->next) {
    active = caller->moved.hand_on_if_overdue(now) || active;
  }
  return active;
}

void* watch(void* /*unused*/) {
  const timespec doze = os::to_timespec(kDoze);
  for (;;) {
    for (int idle = 0; idle < kIdleLooks; idle = look() ? 0 : idle + 1) nanosleep(&doze, nullptr);
    state = kAsleep;
    // A caller that did not see this store has published its region before the next look.
    if (look()) state = kDozing;
    sleep_until(state, [](std::uint32_t value) { return value != kAsleep; });
  }
}

}  // namespace

bool has_watchdog() {
  std::uint32_t seen = state.load(std::memory_order_relaxed);
  if (seen == kAbsent && state.compare_exchange_strong(seen, kStarting)) {
    const os::KeptErrno kept;
    seen = kStarting;
    const bool started = os::start_quiet_thread(watch);
    state.compare_exchange_strong(seen, started ? kDozing : kRefused);
    return started;
  }
  return seen == kDozing || seen == kAsleep;
}

void alert_watchdog() {
  if (state == kAsleep && state.exchange(kDozing) == kAsleep) os::futex_wake(state, 1);
}

void forget_watchdog() { state = kAbsent; }

}  // namespace trimtab::hooks::openmp
