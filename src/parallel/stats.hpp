#pragma once

#include <atomic>
#include <cstdint>

#include "os/text.hpp"

namespace trimtab::parallel {

struct Counters {
  alignas(64) std::atomic<std::uint64_t> shared_loops = 0;
  alignas(64) std::atomic<std::uint64_t> wakeups = 0;  ///< Starting a thread is one too.
  std::atomic<std::uint64_t> threads_started = 0;
  std::atomic<std::uint64_t> threads_refused = 0;
};

constinit inline Counters counters;

/// Appends the JSON object that docs/pool.md documents.
void describe(os::Text& json);

}  // namespace trimtab::parallel
