// The whole way of a small, contiguous fill. It is bound by its stores, so it has no call or stack
// frame that it can do without.
//
// A `View` is a `TensorView` or a `SmallView`: writable, contiguous, on the host, and of 1 to
// kLarge bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fill/stores.hpp"
#include "os/units.hpp"
#include "tensor/dtype.hpp"
#include "tensor/encode.hpp"

namespace trimtab::fills {

/// `otherwise()` is the general way.
template <class View, class T, class Otherwise>
[[gnu::always_inline]] inline bool fill_small(const View& view, T value, Otherwise otherwise) {
  Words words{};
  if (!tensor::encode_quickly(value, view.dtype(), words)) [[unlikely]]
    return otherwise();
  return set_pattern(view.data(), view.bytes(), words, view.element_size());
}

template <class View>
[[gnu::always_inline]] inline bool are_alike(const View& left, const View& right) {
  if (!tensor::same_dtype(left.dtype(), right.dtype()) || left.rank() != right.rank()) return false;
  if (left.bytes() != right.bytes()) return false;
  // The first length follows from the others and the size.
  for (int axis = 1; axis < left.rank(); ++axis) {
    if (left.shape(axis) != right.shape(axis)) return false;
  }
  return true;
}

/// Returns true. The ranges may overlap.
[[gnu::always_inline]] inline bool copy_small(std::byte* to, const std::byte* from,
                                              std::size_t size) {
  // Up to here, memmove's choice among its loops shows. From here it may use a string instruction.
  constexpr std::size_t kLongest = 2 * kKiB;
  // A forward loop stalls if its loads seem, by their low bits, to follow its stores closely.
  constexpr Address kAliasPeriod = 4 * kKiB;
  constexpr Address kAliasReach = 256;
  const Address ahead = address_of(to) - address_of(from);
  if (size < kLine || size > kLongest || ahead + size < 2 * size ||
      ahead % kAliasPeriod < kAliasReach) {
    std::memmove(to, from, size);
    return true;
  }
  return copy_by_vectors(to, from, size);
}

template <class View, class Element>
[[gnu::always_inline]] inline bool eye_small(const View& view, Element one) {
  const auto columns = static_cast<std::size_t>(view.shape(1));
  const std::size_t step = (columns + 1) * sizeof one;
  const std::size_t end = std::min(static_cast<std::size_t>(view.shape(0)), columns) * step;
  auto* const data = static_cast<std::byte*>(std::memset(view.data(), 0, view.bytes()));
  for (std::size_t at = 0; at < end; at += step) std::memcpy(data + at, &one, sizeof one);
  return true;
}

/// False if it leaves the work to the general way.
template <class View>
[[gnu::always_inline]] inline bool eye_small(const View& view) {
  if (view.rank() != 2) return false;
  if (tensor::same_dtype(view.dtype(), {kDLFloat, 32, 1})) return eye_small(view, 1.0F);
  return tensor::same_dtype(view.dtype(), {kDLFloat, 64, 1}) && eye_small(view, 1.0);
}

}  // namespace trimtab::fills
