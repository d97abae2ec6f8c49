#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "trimtab/tensor/dlpack.h"

#if !defined(DLPACK_MAJOR_VERSION) || DLPACK_MAJOR_VERSION != 1
#error "Trimtab needs DLPack 1.x, but another dlpack.h was included first. Include Trimtab's first."
#endif

#pragma GCC visibility push(default)
namespace trimtab {

class TensorView;

namespace detail {

/// False if the tensor is malformed, and `last_failure` then says why.
bool make_view(const DLManagedTensorVersioned& tensor, TensorView& view) noexcept;

/// Throws `OutOfMemory` or `std::invalid_argument`.
[[noreturn]] void throw_last_failure();

template <class T>
constexpr DLDataType dtype_of() {
  constexpr auto kBits = static_cast<std::uint8_t>(8 * sizeof(T));
  if constexpr (std::is_same_v<T, bool>) {
    return {kDLBool, kBits, 1};
  } else if constexpr (std::is_integral_v<T>) {
    return {std::is_signed_v<T> ? kDLInt : kDLUInt, kBits, 1};
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return {kDLFloat, kBits, 1};
  } else {
    static_assert(std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>,
                  "DLPack has no dtype for this type: pass a DLDataType after the pointer");
    return {kDLComplex, kBits, 1};
  }
}

/// A length or a stride, from an integer of any type. DLPack's type codes are left out, or else
/// `{kDLBfloat, 16, 1}` after a pointer would be taken for a shape.
struct Extent {
  template <class T,
            std::enable_if_t<std::is_convertible_v<T, std::int64_t> &&
                                 !std::is_floating_point_v<T> && !std::is_same_v<T, DLDataTypeCode>,
                             int> = 0>
  constexpr Extent(T number) : value(static_cast<std::int64_t>(number)) {}

  std::int64_t value;
};

}  // namespace detail

/// A strided tensor in memory that something else owns. It keeps its own shape and strides.
///
/// The constructors throw `std::invalid_argument` for a malformed tensor. So for any view, the
/// size in bytes and the address of every element can be computed without overflow.
class TensorView {
 public:
  static constexpr int kMaxRank = 64;  ///< As in NumPy.
  using Extents = std::initializer_list<detail::Extent>;

  /// An empty tensor of bytes.
  TensorView() noexcept { shape_[0] = strides_[0] = 0; }

  TensorView(const DLManagedTensorVersioned& tensor);
  TensorView(const DLTensor& tensor, bool read_only = false);

  /// Host memory. Strides count elements, and none means row-major.
  TensorView(void* data, DLDataType dtype, Extents shape, Extents strides = {})
      : TensorView(data, dtype, shape, strides, false) {}
  TensorView(const void* data, DLDataType dtype, Extents shape, Extents strides = {})
      : TensorView(data, dtype, shape, strides, true) {}
  template <class T>
  TensorView(T* data, Extents shape, Extents strides = {})
      : TensorView(data, detail::dtype_of<std::remove_const_t<T>>(), shape, strides) {}

  /// The element whose indices are all 0. Meaningless on a device whose pointers are handles.
  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] DLDataType dtype() const noexcept { return dtype_; }
  [[nodiscard]] DLDevice device() const noexcept { return device_; }
  [[nodiscard]] bool read_only() const noexcept { return (traits_ & kWritable) == 0; }
  /// Whether the processor can address it: ordinary or pinned memory.
  [[nodiscard]] bool on_host() const noexcept { return (traits_ & kOnHost) != 0; }
  /// Whether the elements lie in row-major order with no gaps.
  [[nodiscard]] bool contiguous() const noexcept { return (traits_ & kContiguous) != 0; }

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] std::int64_t shape(int axis) const noexcept { return shape_[axis]; }
  /// In elements. It is 0 along an axis of one element, and in an empty tensor.
  [[nodiscard]] std::int64_t stride(int axis) const noexcept { return strides_[axis]; }

  [[nodiscard]] std::size_t element_size() const noexcept { return element_size_; }
  /// The number of elements times their size, whatever the strides.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  /// The smallest range of memory that holds every element.
  [[nodiscard]] std::byte* span_begin() const noexcept { return data_ - below_; }
  [[nodiscard]] std::byte* span_end() const noexcept { return data_ + above_; }

 private:
  TensorView(const void* data, DLDataType dtype, Extents shape, Extents strides, bool read_only);
  friend bool detail::make_view(const DLManagedTensorVersioned& tensor, TensorView& view) noexcept;

  // Bits of one word, so that a small fill tests them at once.
  static constexpr unsigned kWritable = 1;
  static constexpr unsigned kOnHost = 2;
  static constexpr unsigned kContiguous = 4;

  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t element_size_ = 1;
  std::size_t below_ = 0;
  std::size_t above_ = 0;
  DLDevice device_{kDLCPU, 0};
  DLDataType dtype_{kDLUInt, 8, 1};
  int rank_ = 1;
  unsigned traits_ = kWritable | kOnHost | kContiguous;
  // Set up to the rank only: clearing the rest would cost more than a small fill.
  std::int64_t shape_[kMaxRank];
  std::int64_t strides_[kMaxRank];
};

}  // namespace trimtab
#pragma GCC visibility pop
