// The ways for one thread to write one range of memory.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tensor/encode.hpp"

namespace trimtab::fills {

using tensor::Pattern;

/// Which is fastest depends on the processor and the size: see contest.hpp.
enum class Method : std::uint8_t {
  kPlain,        ///< memset, memcpy, or the nearest thing for a pattern.
  kPrefetching,  ///< Vector stores, with each line asked for ahead of time.
  kStreaming,    ///< Stores that bypass the cache, on x86. Elsewhere, ordinary ones.
};

/// Here and below, `size` is a multiple of the pattern's period.
void set_pattern(std::byte* to, std::size_t size, const Pattern& pattern);

inline void set_plain(std::byte* to, std::size_t size, const Pattern& pattern) {
  if (pattern.low == pattern.high && pattern.low == std::rotl(pattern.low, 8)) {
    std::memset(to, static_cast<std::uint8_t>(pattern.low), size);
  } else {
    set_pattern(to, size, pattern);
  }
}

void set_with(Method method, std::byte* to, std::size_t size, const Pattern& pattern);

/// The ranges must not overlap.
void copy_with(Method method, std::byte* to, const std::byte* from, std::size_t size);

}  // namespace trimtab::fills
