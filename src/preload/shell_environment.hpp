// `system`, `popen` and `wordexp` give the shell the process's own environment.
#pragma once

namespace trimtab::preload {

/// While any exists, LD_PRELOAD lacks our entry if the shell cannot take the library. Keeps errno.
/// After a call that never returns, as in a cancelled thread, the entry stays out.
class ShellEnvironment {
 public:
  ShellEnvironment();
  ShellEnvironment(const ShellEnvironment&) = delete;
  ShellEnvironment& operator=(const ShellEnvironment&) = delete;
  ~ShellEnvironment();
};

}  // namespace trimtab::preload
