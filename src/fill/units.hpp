// Loops over single elements, compiled once for each common size.
#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "fill/stores.hpp"

namespace trimtab::fills {

/// Calls `body` with `size` as a constant, or with the constant 0 if it is not a common size.
template <class Body>
[[gnu::always_inline]] inline void with_unit(std::size_t size, Body body) {
  if (size == 4) return body(std::integral_constant<std::size_t, 4>());
  if (size == 2) return body(std::integral_constant<std::size_t, 2>());
  if (size == 8) return body(std::integral_constant<std::size_t, 8>());
  if (size == 1) return body(std::integral_constant<std::size_t, 1>());
  if (size == 16) return body(std::integral_constant<std::size_t, 16>());
  body(std::integral_constant<std::size_t, 0>());
}

/// Sets `count` runs of `size` bytes that lie `step` bytes apart.
[[gnu::always_inline]] inline void set_spaced(std::byte* to, std::size_t size, std::ptrdiff_t step,
                                              std::size_t count, const Pattern& pattern) {
  with_unit(size, [&](auto unit) {
    const Words words = pattern.words;
    const auto end = static_cast<std::ptrdiff_t>(count);
#pragma GCC unroll 4
    for (std::ptrdiff_t index = 0; index < end; ++index) {
      std::byte* const run = to + index * step;
      if constexpr (unit == 0) {
        set_plain(run, size, pattern);
      } else {
        std::memcpy(run, &words, unit);
      }
    }
  });
}

}  // namespace trimtab::fills
