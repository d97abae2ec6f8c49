// Autograd cannot see a write through DLPack. This gives one the effects of an in-place operation.
#pragma once

#include "calls.hpp"

namespace trimtab::python {

/// That of a PyTorch tensor, by which `backward` notices that a saved tensor has changed. For any
/// other object it is empty, and does nothing. It needs the GIL throughout.
class VersionCounter {
 public:
  /// `object` may be null.
  explicit VersionCounter(nb::handle object);

  explicit operator bool() const { return tensor_.is_valid(); }

  /// What to ask for the memory of `object`. PyTorch never exports a tensor that requires a
  /// gradient, though under `no_grad` it may be changed in place.
  [[nodiscard]] nb::handle exporter(nb::handle object) const {
    return *this ? nb::handle(tensor_) : object;
  }

  /// Comes before a write. Raises for an inference tensor outside inference mode.
  void require_writable() const;
  /// Comes after it.
  void bump() const;

 private:
  nb::object tensor_;  ///< The tensor, or a detached alias, which has the same counter.
  bool is_inference_ = false;
};

}  // namespace trimtab::python
