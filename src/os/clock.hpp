#pragma once

#include <chrono>
#include <ctime>

namespace trimtab::os {

using Duration = std::chrono::nanoseconds;

/// Monotonic time. The standard clocks would need libstdc++.
inline Duration now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

/// Up to a few milliseconds behind `now`, at a fifth of its cost.
inline Duration coarse_now() { return now(CLOCK_MONOTONIC_COARSE); }

inline timespec to_timespec(Duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {seconds.count(), (duration - seconds).count()};
}

}  // namespace trimtab::os
