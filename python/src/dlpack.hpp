#pragma once

#include <cstdint>

#include "calls.hpp"
#include "trimtab/tensor/view.hpp"

namespace trimtab::python {

enum class Access : std::uint8_t { kRead, kWrite };

/// A view of any object with `__dlpack__`, which keeps that object's memory alive. Make and destroy
/// it with the GIL held.
class BorrowedTensor {
 public:
  BorrowedTensor(nb::handle producer, Access access);

  [[nodiscard]] const TensorView& view() const { return view_; }

 private:
  nb::object capsule_;  // Never marked as used, so that it calls the tensor's deleter itself.
  TensorView view_;
};

/// Raises the core's latest failure unless `done`.
void check(bool done);

}  // namespace trimtab::python
