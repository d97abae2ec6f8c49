#pragma once

namespace trimtab::hooks::guards {

/// mlockall, which succeeds and fails as it would without Trimtab, and locks what it would.
int lock_all(int (*real)(int), int flags);

}  // namespace trimtab::hooks::guards
