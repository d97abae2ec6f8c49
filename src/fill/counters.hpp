#pragma once

#include <cstddef>

#include "os/text.hpp"
#include "os/units.hpp"

namespace trimtab::fills {

/// Smaller work fits in the first-level cache. It takes so little time that counting it or asking
/// the pool would show, so it goes straight to the stores.
inline constexpr std::size_t kLarge = 32 * kKiB;

void count_large_call(std::size_t bytes);
inline void count_call(std::size_t bytes) {
  if (bytes > kLarge) count_large_call(bytes);
}

/// For a copy that went through a buffer, because its source and destination overlap.
void count_staged(std::size_t bytes);

/// As one JSON object.
void describe_counters(os::Text& json);

}  // namespace trimtab::fills
