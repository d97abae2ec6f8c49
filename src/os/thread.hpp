#pragma once

namespace trimtab::os {

/// Starts a detached thread that takes no signals. False if the system refuses.
bool start_quiet_thread(void* (*body)(void*));

/// Gives this thread an empty table of descriptors, so that the files which it opens cannot take a
/// number that the program counts on. Before Linux 5.9 it does nothing.
void leave_descriptor_table();

}  // namespace trimtab::os
