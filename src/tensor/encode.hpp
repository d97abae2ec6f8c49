#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "tensor/dtype.hpp"
#include "trimtab/tensor/dlpack.h"
#include "trimtab/tensor/scalar.hpp"

namespace trimtab::tensor {

using Words [[gnu::vector_size(16)]] = std::uint64_t;

/// One lane's bytes, repeated to make 16.
struct Pattern {
  Words words{};
  std::size_t period = 1;  ///< In bytes: it repeats at least this often.
};

/// Converts `value` to `dtype`, the same in every lane. False if it does not fit or the dtype is
/// unknown, and `last_failure` then says why.
bool encode(const Scalar& value, DLDataType dtype, Pattern& pattern);

/// The same in a few instructions, for a `double` or an `int64_t` and the commonest dtypes. False
/// means only that `encode` must decide.
template <class T>
[[gnu::always_inline]] inline bool encode_quickly(T value, DLDataType dtype, Words& words) {
  const auto repeat = [&]<class Lane>(Lane lane) {
    std::array<Lane, sizeof words / sizeof lane> lanes;
    lanes.fill(lane);
    words = std::bit_cast<Words>(lanes);
    return true;
  };
  if (same_dtype(dtype, {kDLFloat, 32, 1})) [[likely]] {
    // `<=` would trap on a NaN in a program that traps invalid operations.
    if (!std::islessequal(std::fabs(value), std::numeric_limits<float>::max())) return false;
    // As floats, since a detour through the integer registers would delay the first store.
    using Floats [[gnu::vector_size(16)]] = float;
    const auto lane = static_cast<float>(value);
    words = std::bit_cast<Words>(Floats{lane, lane, lane, lane});
    return true;
  }
  if (same_dtype(dtype, {kDLFloat, 64, 1})) return repeat(static_cast<double>(value));
  if constexpr (std::is_integral_v<T>) {
    if (same_dtype(dtype, {kDLInt, 64, 1})) return repeat(value);
    if (same_dtype(dtype, {kDLInt, 32, 1}) && std::in_range<std::int32_t>(value)) {
      return repeat(static_cast<std::int32_t>(value));
    }
  }
  return false;
}

}  // namespace trimtab::tensor
