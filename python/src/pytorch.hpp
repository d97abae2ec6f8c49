#pragma once

#include <nanobind/nanobind.h>

namespace trimtab::python {

/// What `trimtab.torch` is built on.
void bind_pytorch(nanobind::module_& module);

}  // namespace trimtab::python
