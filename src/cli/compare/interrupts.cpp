#include "cli/compare/interrupts.hpp"

#include <sys/signalfd.h>

#include "cli/error.hpp"

namespace trimtab::cli {

Interrupts::Interrupts() {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGCHLD);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&wanted, signal);  // As under nohup.
  }
  sigprocmask(SIG_BLOCK, &wanted, nullptr);
  signals_ = Descriptor(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals_) throw errno_error("cannot watch for signals");
}

std::optional<Interrupt> Interrupts::take() {
  signalfd_siginfo info{};
  while (read(signals_.get(), &info, sizeof info) == sizeof info) {
    const auto signal = static_cast<int>(info.ssi_signo);
    const bool typed = info.ssi_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
    if (signal != SIGCHLD) return Interrupt{signal, typed};
  }
  return std::nullopt;
}

}  // namespace trimtab::cli
