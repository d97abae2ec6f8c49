#pragma once

#include "hooks/imports.hpp"

namespace trimtab::hooks {

/// Lets any object hand a heap block back, tell the heap what it does to one, and find libraries
/// that are loaded later. Nothing in it gets a heap block by this.
void patch_common_imports(const Candidate& candidate, const Definitions& definitions);

/// Gives the object's tensors to the heap, if it is listed and that is safe.
void patch_listed_library(const Candidate& candidate, const Definitions& definitions);

}  // namespace trimtab::hooks
