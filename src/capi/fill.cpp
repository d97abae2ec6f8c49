#include "trimtab/fill/fill.hpp"

#include <array>
#include <cstdint>
#include <cstring>

#include "tensor/refusal.hpp"
#include "trimtab/memory/core.hpp"
#include "trimtab/trimtab.h"

namespace {

namespace detail = trimtab::detail;
using trimtab::Scalar;
using trimtab::TensorView;
using trimtab::tensor::refuse;

trimtab_status status_of(bool done) {
  if (done) return TRIMTAB_OK;
  return detail::last_failure().out_of_memory ? TRIMTAB_OUT_OF_MEMORY : TRIMTAB_INVALID_ARGUMENT;
}

bool read_tensor(const DLManagedTensorVersioned* tensor, TensorView& view) {
  return tensor != nullptr ? detail::make_view(*tensor, view) : refuse("a tensor is NULL");
}

template <class T>
T load(const void* value) {
  T result;
  std::memcpy(&result, value, sizeof result);
  return result;
}

bool read_scalar(int type, const void* value, Scalar& scalar) {
  if (value == nullptr) return refuse("the value is NULL");
  if (type == TRIMTAB_INT64) {
    scalar = load<std::int64_t>(value);
  } else if (type == TRIMTAB_UINT64) {
    scalar = load<std::uint64_t>(value);
  } else if (type == TRIMTAB_FLOAT64) {
    scalar = load<double>(value);
  } else if (type == TRIMTAB_COMPLEX128) {
    const auto parts = load<std::array<double, 2>>(value);
    scalar = {parts[0], parts[1]};
  } else {
    return refuse(std::int64_t{type}, " is not a trimtab_scalar_type");
  }
  return true;
}

}  // namespace

trimtab_status trimtab_zero(const DLManagedTensorVersioned* tensor) {
  TensorView view;
  return status_of(read_tensor(tensor, view) && detail::try_zero(view));
}

trimtab_status trimtab_fill(const DLManagedTensorVersioned* tensor, trimtab_scalar_type type,
                            const void* value) {
  TensorView view;
  Scalar scalar = 0;
  // C may pass any number for an enumeration, which C++ must not read as one.
  return status_of(read_tensor(tensor, view) && read_scalar(load<int>(&type), value, scalar) &&
                   detail::try_fill(view, scalar));
}

trimtab_status trimtab_copy(const DLManagedTensorVersioned* destination,
                            const DLManagedTensorVersioned* source) {
  TensorView to;
  TensorView from;
  return status_of(read_tensor(destination, to) && read_tensor(source, from) &&
                   detail::try_copy(to, from));
}

trimtab_status trimtab_eye(const DLManagedTensorVersioned* tensor) {
  TensorView view;
  return status_of(read_tensor(tensor, view) && detail::try_eye(view));
}
