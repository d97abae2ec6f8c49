#pragma once

#include <cstddef>
#include <cstdint>

#include "trimtab/tensor/dlpack.h"
#include "trimtab/tensor/scalar.hpp"

namespace trimtab::tensor {

/// One lane's bytes, repeated to make 16.
struct Pattern {
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  std::size_t period = 1;  ///< In bytes: it repeats at least this often.
};

/// Converts `value` to `dtype`, the same in every lane. False if it does not fit or the dtype is
/// unknown, and `last_failure` then says why.
bool encode(const Scalar& value, DLDataType dtype, Pattern& pattern);

}  // namespace trimtab::tensor
