// PyTorch keeps a kernel's address for each instruction set in an exported variable. Replacing
// those puts Trimtab below the dispatcher, autograd and every check of the arguments.
#pragma once

#include "os/elf_object.hpp"

namespace trimtab::hooks::pytorch {

/// Sends large fills through `take_fill`. False if this libtorch is not recognised. Call it once,
/// under the lock of the loader's list; the library's constructors need not have run.
bool replace_kernels(const os::ElfObject& libtorch_cpu);

/// False if something else has put a kernel of its own in their place.
bool kernels_are_ours();

}  // namespace trimtab::hooks::pytorch
