// PyTorch's modes see one thread, and only what passes through its dispatcher or its Python
// overrides. `deferred_init` learns of the other ways to a tensor's memory from import slots.
#pragma once

#include "hooks/pytorch/interface.hpp"

namespace trimtab::hooks::pytorch {

// `Interface` describes these.
bool lay_tripwires(void (*handler)(Alarm alarm));
void arm(bool armed);
bool set_watched(bool watched);

}  // namespace trimtab::hooks::pytorch
