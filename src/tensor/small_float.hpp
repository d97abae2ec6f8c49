// Floating-point formats of 16 bits and fewer.
#pragma once

#include <cstdint>
#include <optional>

#include "trimtab/tensor/dlpack.h"

namespace trimtab::tensor {

/// The bits of the number nearest to `value` in the format with this DLPack code. Nothing
/// if `value` lies outside the format's range, or is an infinity or a NaN that the format lacks.
/// The format must be one that `lane_name` knows.
std::optional<std::uint16_t> encode_small_float(std::uint8_t code, double value);

}  // namespace trimtab::tensor
