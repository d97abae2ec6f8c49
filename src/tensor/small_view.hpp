#pragma once

#include <cstddef>
#include <cstdint>

#include "os/units.hpp"
#include "tensor/dtype.hpp"
#include "trimtab/tensor/view.hpp"

namespace trimtab::tensor {

/// A small, contiguous tensor on the CPU, read straight from DLPack's description. The C interface
/// gets a description at every call, and making a `TensorView` of it takes longer than filling
/// 1 KiB. It accepts nothing that `make_view` would refuse.
class SmallView {
 public:
  /// False means only that `make_view` must decide. The tensor may have none of `flags`.
  [[gnu::always_inline]] bool read(const DLManagedTensorVersioned* managed, std::size_t most_bytes,
                                   std::uint64_t flags) {
    if (managed == nullptr || managed->version.major != DLPACK_MAJOR_VERSION) return false;
    const DLTensor& tensor = managed->dl_tensor;
    if ((managed->flags & flags) != 0 || device_type(tensor.device) != kDLCPU) return false;
    if (tensor.ndim < 1 || tensor.ndim > TensorView::kMaxRank || tensor.shape == nullptr)
      return false;
    if (tensor.dtype.lanes != 1 || tensor.dtype.bits % 8 != 0) return false;
    std::uint64_t count = 1;
    for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
      const auto length = static_cast<std::uint64_t>(tensor.shape[axis]);
      if (tensor.strides != nullptr && static_cast<std::uint64_t>(tensor.strides[axis]) != count) {
        return false;
      }
      count *= length;
      if (length > most_bytes || count > most_bytes) return false;
    }
    tensor_ = &tensor;
    bytes_ = count * element_size();
    // With both in the lower half of memory, no address overflows.
    const Address data = address_of(tensor.data);
    return bytes_ - 1 < most_bytes && static_cast<std::int64_t>(data) > 0 &&
           tensor.byte_offset < std::uint64_t{1} << 62;
  }

  [[nodiscard]] std::byte* data() const {
    return static_cast<std::byte*>(tensor_->data) + tensor_->byte_offset;
  }
  [[nodiscard]] DLDataType dtype() const { return tensor_->dtype; }
  [[nodiscard]] int rank() const { return tensor_->ndim; }
  [[nodiscard]] std::int64_t shape(int axis) const { return tensor_->shape[axis]; }
  [[nodiscard]] std::size_t element_size() const { return tensor_->dtype.bits / 8; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  const DLTensor* tensor_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace trimtab::tensor
