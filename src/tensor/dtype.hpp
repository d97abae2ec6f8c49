// What DLPack's codes for types and devices mean.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "trimtab/tensor/dlpack.h"

namespace trimtab::tensor {

/// A pair of bfloat16. Headers before DLPack 1.4 have no name for it.
inline constexpr std::uint8_t kBcomplexCode = 18;

inline bool same_dtype(DLDataType left, DLDataType right) {
  return std::bit_cast<std::uint32_t>(left) == std::bit_cast<std::uint32_t>(right);
}

/// The name that PyTorch or NumPy has for one lane, such as "bfloat16". Empty for an unknown type.
std::string_view lane_name(DLDataType dtype);

/// Whether it has such a name.
bool is_known(DLDataType dtype);

/// As a number, since a newer producer may send one that the enumeration lacks.
inline std::int32_t device_type(DLDevice device) { return device.device_type; }

/// Managed memory is left out: the device may be using it, and DLPack cannot say so.
inline bool is_host(DLDevice device) {
  const std::int32_t type = device_type(device);
  return type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost;
}

}  // namespace trimtab::tensor
