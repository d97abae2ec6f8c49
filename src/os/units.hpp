#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace trimtab {

using Address = std::uintptr_t;

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;
inline constexpr std::size_t kGiB = 1024 * kMiB;

/// Unlike std::has_single_bit, it needs no population count, which baseline x86-64 lacks.
constexpr bool is_power_of_two(std::size_t value) {
  return value != 0 && (value & (value - 1)) == 0;
}

/// `unit` is a power of two, here and in `round_up`.
constexpr std::size_t round_down(std::size_t value, std::size_t unit) {
  return value & ~(unit - 1);
}
constexpr std::size_t round_up(std::size_t value, std::size_t unit) {
  return round_down(value + unit - 1, unit);
}

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
inline void* pointer_to(Address address) { return reinterpret_cast<void*>(address); }

struct Range {
  Address start = 0;
  std::size_t size = 0;

  [[nodiscard]] constexpr Address end() const { return start + size; }
  [[nodiscard]] constexpr bool empty() const { return size == 0; }
  [[nodiscard]] constexpr bool contains(Address address) const { return address - start < size; }

  /// The whole units inside it.
  [[nodiscard]] constexpr Range inner(std::size_t unit) const {
    const Address first = round_up(start, unit);
    const Address last = round_down(end(), unit);
    return {first, last > first ? last - first : 0};
  }

  /// The units that it touches.
  [[nodiscard]] constexpr Range outer(std::size_t unit) const {
    const Address first = round_down(start, unit);
    return {first, round_up(end(), unit) - first};
  }
};

constexpr Range overlap(Range left, Range right) {
  const Address start = std::max(left.start, right.start);
  const Address end = std::min(left.end(), right.end());
  return {start, end > start ? end - start : 0};
}

}  // namespace trimtab
