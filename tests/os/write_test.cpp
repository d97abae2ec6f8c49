#include "os/write.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <array>
#include <csignal>

#include "os/descriptor.hpp"

namespace trimtab::os {
namespace {

Descriptor pipe_without_reader() {
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe(ends.data()), 0);
  close(ends[0]);
  return Descriptor(ends[1]);
}

TEST(WriteAll, FailsPastTheLimitOnFilesAndLeavesTheMaskAlone) {
  const Descriptor file(memfd_create("limited", MFD_CLOEXEC));
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{4, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const std::array written{write_all(file.get(), "abc"), write_all(file.get(), "de")};
  const int error = errno;
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(written, (std::array{true, false}));
  EXPECT_EQ(error, EFBIG);
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  EXPECT_FALSE(sigismember(&mask, SIGXFSZ));
}

TEST(WriteAll, TakesItsOwnSignalAndNotTheProgramsOne) {
  const Descriptor broken = pipe_without_reader();
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const timespec at_once{};
  EXPECT_FALSE(write_all(broken.get(), "x"));
  EXPECT_EQ(errno, EPIPE);
  EXPECT_EQ(sigtimedwait(&signals, nullptr, &at_once), -1);

  EXPECT_EQ(write(broken.get(), "x", 1), -1);
  EXPECT_FALSE(write_all(broken.get(), "x"));
  EXPECT_EQ(sigtimedwait(&signals, nullptr, &at_once), SIGPIPE);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace
}  // namespace trimtab::os
