#pragma once

#include "os/units.hpp"

namespace trimtab::hooks::guards {

/// Each puts its guards in place, in the objects that are loaded and in all later ones. A second
/// call does nothing new.
void guard_process();
/// Call it once `heap_hooks()` has a heap.
void guard_heap();

/// Asked before each dlsym. It returns the function that is to answer instead, or 0.
Address divert_look_up(void* handle, const char* symbol);

}  // namespace trimtab::hooks::guards
