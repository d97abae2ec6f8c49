#pragma once

#include <cstdint>

#include "autograd.hpp"
#include "calls.hpp"
#include "trimtab/tensor/view.hpp"

namespace trimtab::python {

enum class Access : std::uint8_t { kRead, kWrite };

/// A view of any object with `__dlpack__`, which keeps that object's memory alive. Make and destroy
/// it with the GIL held.
class BorrowedTensor {
 public:
  /// `stream` is DLPack's number for the stream that will use a tensor on a device.
  BorrowedTensor(nb::handle producer, Access access, nb::handle stream = nb::none());

  [[nodiscard]] const TensorView& view() const { return view_; }
  /// As it was exported, but without a deleter.
  [[nodiscard]] const DLManagedTensorVersioned& tensor() const { return tensor_; }
  /// Tells PyTorch of a write, if the tensor was borrowed for one.
  [[nodiscard]] const VersionCounter& version() const { return version_; }

 private:
  VersionCounter version_;
  nb::object capsule_;  // Never marked as used, so that it calls the tensor's deleter itself.
  DLManagedTensorVersioned tensor_;
  TensorView view_;
};

/// Raises the core's latest failure unless `done`.
void check(bool done);

}  // namespace trimtab::python
