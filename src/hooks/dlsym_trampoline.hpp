// How libraries that are loaded later are found. dlopen cannot be wrapped, because it searches the
// RUNPATH and $ORIGIN of whoever calls it. But a program that opens a library goes on to look a
// function up in it, so the work is done before that.
#pragma once

#include "os/units.hpp"

extern "C" {
#pragma GCC visibility push(hidden)

/// Calls `trimtab_before_dlsym`, then jumps to the address that it returns. It leaves no frame, so
/// RTLD_NEXT and RTLD_DEFAULT still go by the caller's return address.
void* trimtab_dlsym_trampoline(void* handle, const char* name);

trimtab::Address trimtab_before_dlsym();

#pragma GCC visibility pop
}
