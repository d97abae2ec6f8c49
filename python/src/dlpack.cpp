#include "dlpack.hpp"

#include "trimtab/memory/core.hpp"

namespace trimtab::python {
namespace {

constexpr const char* kVersioned = "dltensor_versioned";
constexpr const char* kLegacy = "dltensor";

[[noreturn]] void refuse_type(nb::handle producer, const char* fault) {
  PyErr_Format(PyExc_TypeError, "expected a tensor with DLPack, but %s %s",
               Py_TYPE(producer.ptr())->tp_name, fault);
  throw nb::python_error();
}

nb::object export_capsule(nb::handle producer, Access access, nb::handle stream) {
  nb::object method = nb::getattr(producer, "__dlpack__", nb::none());
  if (method.is_none()) refuse_type(producer, "has no __dlpack__");
  if (!stream.is_none()) {
    method = nb::module_::import_("functools").attr("partial")(method, nb::arg("stream") = stream);
  }
  const nb::tuple version = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
  try {
    if (access == Access::kRead) return method(nb::arg("max_version") = version);
    return method(nb::arg("max_version") = version, nb::arg("copy") = false);
  } catch (const nb::python_error& error) {
    // That is how a producer from before DLPack 1.0 takes the keywords.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return method();
}

// PyTorch exports such a tensor without a word, though its memory holds the opposite numbers.
void refuse_negated(nb::handle producer) {
  const nb::object is_neg = nb::getattr(producer, "is_neg", nb::none());
  if (PyCallable_Check(is_neg.ptr()) != 0 && is_neg().is(Py_True)) {
    throw nb::buffer_error("the tensor is a lazily negated view: use its resolve_neg()");
  }
}

// PyTorch also exports a view whose storage is fake, freed or too short, with the address at which
// the elements would be.
void refuse_unbacked(nb::handle producer, const TensorView& view) {
  if (view.bytes() == 0 || !view.on_host()) return;
  const nb::object storage = nb::getattr(producer, "untyped_storage", nb::none());
  if (storage.is_none()) return;
  const std::size_t offset =
      nb::cast<std::size_t>(producer.attr("storage_offset")()) * view.element_size();
  const std::uintptr_t base = reinterpret_cast<std::uintptr_t>(view.data()) - offset;
  const std::size_t needed = reinterpret_cast<std::uintptr_t>(view.span_end()) - base;
  if (base == 0 || needed > nb::cast<std::size_t>(storage().attr("nbytes")())) {
    throw nb::buffer_error(
        "the tensor has no memory for its elements: its storage is fake, freed or too short");
  }
}

}  // namespace

BorrowedTensor::BorrowedTensor(nb::handle producer, Access access, nb::handle stream)
    : version_(access == Access::kWrite ? producer : nb::handle()),
      capsule_(export_capsule(version_.exporter(producer), access, stream)) {
  PyObject* const capsule = capsule_.ptr();
  if (PyCapsule_IsValid(capsule, kVersioned) != 0) {
    const auto* tensor =
        static_cast<const DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, kVersioned));
    check(detail::make_view(*tensor, view_));
    tensor_ = {tensor->version, nullptr, nullptr, tensor->flags, tensor->dl_tensor};
    if (access == Access::kWrite && (tensor->flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0) {
      throw nb::buffer_error("the tensor exports only a copy of itself, so writes would be lost");
    }
  } else if (PyCapsule_IsValid(capsule, kLegacy) != 0) {
    const auto* legacy =
        static_cast<const DLManagedTensor*>(PyCapsule_GetPointer(capsule, kLegacy));
    tensor_ = {{DLPACK_MAJOR_VERSION, 0}, nullptr, nullptr, 0, legacy->dl_tensor};
    check(detail::make_view(tensor_, view_));
  } else {
    refuse_type(producer, "gave no unused DLPack capsule from its __dlpack__");
  }
  refuse_negated(producer);
  refuse_unbacked(producer, view_);
}

void check(bool done) {
  if (done) return;
  check(detail::last_failure().out_of_memory ? TRIMTAB_OUT_OF_MEMORY : TRIMTAB_INVALID_ARGUMENT);
}

}  // namespace trimtab::python
