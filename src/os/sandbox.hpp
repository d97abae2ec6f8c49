#pragma once

#include <atomic>

namespace trimtab::os {

namespace detail {
// Each shared library that links this layer has a copy, and only the core's is ever set.
constinit inline std::atomic<bool> sandboxed = false;
}  // namespace detail

/// Whether the program has put a seccomp filter on itself. Any system call that the plain program
/// would not make may then kill it, so Trimtab starts no thread, and opens and writes no file.
inline bool is_sandboxed() { return detail::sandboxed.load(std::memory_order_acquire); }

/// Set just before the filter takes effect, and cleared only if the kernel then refuses it.
inline void set_sandboxed(bool sandboxed) {
  detail::sandboxed.store(sandboxed, std::memory_order_release);
}

}  // namespace trimtab::os
