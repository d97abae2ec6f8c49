// The CUDA plug-in has a copy of this file, so it needs no other of Trimtab's.
#pragma once

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <initializer_list>

namespace trimtab::os {

/// Returns `write()`, which is false if it fails with errno. With EFBIG or EPIPE the kernel also
/// sends this thread a signal, which the program then never sees. One that it had pending stays so.
template <class Write>
bool without_write_signals(Write write) {
  sigset_t signals;
  sigemptyset(&signals);
  // SIGTTOU would stop a background job that writes to its terminal. Blocked, it is not sent.
  for (const int signal : {SIGXFSZ, SIGPIPE, SIGTTOU}) sigaddset(&signals, signal);
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  sigset_t pending;
  sigemptyset(&pending);
  if (sigismember(&before, SIGXFSZ) == 1 || sigismember(&before, SIGPIPE) == 1)
    sigpending(&pending);

  const bool written = write();
  const int error = errno;
  const int signal = error == EFBIG ? SIGXFSZ : SIGPIPE;
  if (!written && (error == EFBIG || error == EPIPE) && sigismember(&pending, signal) == 0) {
    sigemptyset(&signals);
    sigaddset(&signals, signal);
    const timespec at_once{};
    // libc's sigtimedwait is a point of cancellation.
    syscall(SYS_rt_sigtimedwait, &signals, nullptr, &at_once, _NSIG / 8);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  return written;
}

}  // namespace trimtab::os
