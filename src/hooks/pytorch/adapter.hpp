// Loads the adapter that `trimtab build-torch` has made.
#pragma once

#include "hooks/pytorch/binding.hpp"
#include "os/text.hpp"

namespace trimtab::hooks::pytorch {

/// Finds the adapter for the libtorch that is loaded, and has it attach. On failure it returns null
/// and says why in `reason`. It opens libraries, and libtorch's constructors must have run.
const Binding* attach_through_adapter(os::Text& reason);

}  // namespace trimtab::hooks::pytorch
