#pragma once

#include <cstdint>

#include "os/clock.hpp"

namespace trimtab::parallel {

/// A span in nanoseconds. Most are estimates, and an item's may be far below one.
using Time = double;
/// A reading of the monotonic clock, in nanoseconds.
using Instant = std::int64_t;

/// Another program's turn on the core lasts a few milliseconds. A longer time is the loop's own.
inline constexpr Time kLongerThanPreemption = 20'000'000;

inline Instant now() { return os::now().count(); }
inline Time between(Instant start, Instant end) { return static_cast<Time>(end - start); }

}  // namespace trimtab::parallel
