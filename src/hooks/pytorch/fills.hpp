// Random fills in Python programs that use PyTorch. Nothing here runs in, or is visible to, Python.
#pragma once

#include "os/text.hpp"

namespace trimtab::hooks::pytorch {

/// Routes large fills to Trimtab from now on, or from when the program imports PyTorch.
void route_fills();

/// Appends `, "fills": "covered"`, or the reason why not, if the program has imported PyTorch.
void describe_fills(os::Text& json);

}  // namespace trimtab::hooks::pytorch
