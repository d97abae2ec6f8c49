#pragma once

namespace trimtab::os {

/// Starts a detached thread that takes no signals. False if the system refuses.
bool start_quiet_thread(void* (*body)(void*));

}  // namespace trimtab::os
