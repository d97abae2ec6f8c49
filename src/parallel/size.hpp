// The most threads that a loop may have.
#pragma once

#include <cstddef>
#include <cstdint>

#include "parallel/time.hpp"

namespace trimtab::parallel {

/// A loop keeps a cache line for each thread on its caller's stack.
inline constexpr std::size_t kLargestPool = 256;

/// What was set, or else the processors that the main thread's affinity and the cgroup's quota
/// allow. Those are read again when the last reading is a second older than `time`.
std::size_t pool_size(Instant time);

/// Changes whenever the affinity has been read again.
std::uint32_t affinity_readings();

/// For a forked child, which is often given processors of its own.
void forget_affinity();

}  // namespace trimtab::parallel
