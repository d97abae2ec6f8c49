// Decides whether a child inherits this library. One that cannot load it would print the loader's
// error, or not start at all.
#pragma once

#include <fcntl.h>

#include "os/exec/preload_list.hpp"

namespace trimtab::preload {

/// A program as the `exec` family names it.
struct Child {
  const char* path;
  bool is_searched = false;  ///< On PATH.
  int directory = AT_FDCWD;
};

/// Whether `environment` names this library, and must not for that child. It is safe after vfork
/// and in a signal handler, and keeps errno.
bool must_leave_out(const Child& child, char* const* environment);

/// Returns what `start` does with the environment that the child is to get.
template <class Start>
int start_child(const Child& child, char* const* environment, Start start) {
  return must_leave_out(child, environment) ? os::start_without_preload(environment, start)
                                            : start(environment);
}

}  // namespace trimtab::preload
