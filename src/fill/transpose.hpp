// Transposing a small square in registers. The shuffles are single instructions in SSE2 and NEON.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

namespace trimtab::fills {

using Row [[gnu::vector_size(16)]] = std::uint8_t;

/// Alternates the elements of `left` and `right`, from their first or second `Half`.
template <std::size_t Size, std::size_t Half, std::size_t... Byte>
Row interleave(Row left, Row right, std::index_sequence<Byte...> /*bytes*/) {
  return __builtin_shufflevector(
      left, right, (Byte / Size % 2 * 16 + Half * 8 + Byte / Size / 2 * Size + Byte % Size)...);
}

/// The square has rows of 16 bytes, in elements of `Size`. Steps are between rows.
template <std::size_t Size>
[[gnu::always_inline]] inline void transpose_square(std::byte* to, std::ptrdiff_t to_step,
                                                    const std::byte* from,
                                                    std::ptrdiff_t from_step) {
  constexpr std::ptrdiff_t kSide = sizeof(Row) / Size;
  constexpr std::make_index_sequence<sizeof(Row)> kBytes;
  Row rows[kSide];
  for (std::ptrdiff_t row = 0; row < kSide; ++row) {
    std::memcpy(&rows[row], from + row * from_step, sizeof(Row));
  }
  // Each round rotates the bits of an element's number by one, until row and column have swapped.
#pragma GCC unroll 4
  for (std::ptrdiff_t round = 1; round < kSide; round *= 2) {
    Row mixed[kSide];
    for (std::ptrdiff_t row = 0; row < kSide / 2; ++row) {
      mixed[2 * row] = interleave<Size, 0>(rows[row], rows[row + kSide / 2], kBytes);
      mixed[2 * row + 1] = interleave<Size, 1>(rows[row], rows[row + kSide / 2], kBytes);
    }
    for (std::ptrdiff_t row = 0; row < kSide; ++row) rows[row] = mixed[row];
  }
  for (std::ptrdiff_t row = 0; row < kSide; ++row) {
    std::memcpy(to + row * to_step, &rows[row], sizeof(Row));
  }
}

}  // namespace trimtab::fills
