#pragma once

#include "calls.hpp"

namespace trimtab::python {

void bind_heap(nb::module_& module);

}  // namespace trimtab::python
