#pragma once

#include <cstddef>

#include "os/units.hpp"

namespace trimtab::os {

/// Starts a detached thread that takes no signals. False if the system refuses. A small stack
/// spares `ulimit -v`; a thread that runs the program's code needs the system's default, which is 0
/// here.
bool start_quiet_thread(void* (*body)(void*), void* argument = nullptr,
                        std::size_t stack_bytes = kMiB);

/// For a quiet thread that runs the program's code. A fault whose signal is blocked kills the
/// process without running the program's handler.
void unblock_fault_signals();

/// How much of this thread's stack is left. 0 on a stack that is not the thread's, as a fiber's.
/// The first call on a thread allocates.
std::size_t stack_room();

/// Gives this thread an empty table of descriptors, so that the files which it opens cannot take a
/// number that the program counts on. Before Linux 5.9 it does nothing.
void leave_descriptor_table();

}  // namespace trimtab::os
