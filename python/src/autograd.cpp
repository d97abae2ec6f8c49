#include "autograd.hpp"

#include <stdexcept>

namespace trimtab::python {
namespace {

/// What is called for every write, looked up once and never released.
struct Autograd {
  nb::handle tensor_type;
  nb::handle requires_grad;  ///< The attribute's name.
  nb::handle is_inference;
  nb::handle is_grad_enabled;
  nb::handle is_inference_mode_enabled;
  nb::handle increment_version;
};

Autograd autograd;

bool is_pytorch_tensor(nb::handle object) {
  if (!autograd.tensor_type.is_valid()) {
    static PyObject* const name = PyUnicode_InternFromString("torch");
    PyObject* const found = PyDict_GetItem(PyImport_GetModuleDict(), name);
    if (found == nullptr) return false;
    const nb::object torch = nb::borrow(found);
    // It is absent while PyTorch is being imported, and in a module that only has that name.
    nb::object type = nb::getattr(torch, "Tensor", nb::none());
    if (!PyType_Check(type.ptr()) || !nb::hasattr(torch, "_C")) return false;
    const nb::object internals = torch.attr("_C");
    const auto keep = [](nb::handle owner, const char* attribute) {
      return nb::getattr(owner, attribute).release();
    };
    autograd = {.tensor_type = type.inc_ref(),
                .requires_grad = PyUnicode_InternFromString("requires_grad"),
                .is_inference = keep(type, "is_inference"),
                .is_grad_enabled = keep(internals, "is_grad_enabled"),
                .is_inference_mode_enabled = keep(internals, "is_inference_mode_enabled"),
                .increment_version = keep(internals, "_increment_version")};
  }
  return PyObject_TypeCheck(object.ptr(),
                            reinterpret_cast<PyTypeObject*>(autograd.tensor_type.ptr())) != 0;
}

}  // namespace

VersionCounter::VersionCounter(nb::handle object) {
  if (!object.is_valid() || !is_pytorch_tensor(object)) return;
  const bool detaches = nb::getattr(object, autograd.requires_grad).is(Py_True) &&
                        autograd.is_grad_enabled().is(Py_False);
  tensor_ = detaches ? object.attr("detach")() : nb::borrow(object);
  is_inference_ = autograd.is_inference(tensor_).is(Py_True);
}

void VersionCounter::require_writable() const {
  if (is_inference_ && autograd.is_inference_mode_enabled().is(Py_False)) {
    throw std::runtime_error(
        "an inference tensor cannot be changed in place outside inference mode: use its clone()");
  }
}

void VersionCounter::bump() const {
  if (*this && !is_inference_) autograd.increment_version(nb::make_tuple(tensor_));
}

}  // namespace trimtab::python
