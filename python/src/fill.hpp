#pragma once

#include "calls.hpp"

namespace trimtab::python {

void bind_fills(nb::module_& module);

}  // namespace trimtab::python
