// The interposed exec family. glibc's members call each other directly, so each needs a hook.
#include <alloca.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

#include "os/exec/preload_list.hpp"
#include "preload/family.hpp"
#include "preload/inheritance.hpp"

namespace {

using trimtab::os::start_without_preload;
using trimtab::preload::Child;
using trimtab::preload::must_leave_out;
using trimtab::preload::Next;
using trimtab::preload::start_child;
using Words = char* const*;

constinit Next<int(const char*, Words)> next_execv("execv");
constinit Next<int(const char*, Words)> next_execvp("execvp");
constinit Next<int(const char*, Words, Words)> next_execve("execve");
constinit Next<int(const char*, Words, Words)> next_execvpe("execvpe");
constinit Next<int(int, Words, Words)> next_fexecve("fexecve");
constinit Next<int(int, const char*, Words, Words, int)> next_execveat("execveat");

/// A look-up is not safe where these calls are.
[[gnu::constructor]] void look_up_early() {
  next_execv.get();
  next_execvp.get();
  next_execve.get();
  next_execvpe.get();
  next_fexecve.get();
  next_execveat.get();
}

int exec_in(const Child& child, Words words, Words environment) {
  auto& next = child.is_searched ? next_execvpe : next_execve;
  return start_child(child, environment,
                     [&](Words chosen) { return next.get()(child.path, words, chosen); });
}

/// With the process's environment. Where that will do, later hooks see the call as it was made.
int exec_here(const Child& child, Words words) {
  if (!must_leave_out(child, environ)) {
    return (child.is_searched ? next_execvp : next_execv).get()(child.path, words);
  }
  auto& next = child.is_searched ? next_execvpe : next_execve;
  return start_without_preload(environ,
                               [&](Words chosen) { return next.get()(child.path, words, chosen); });
}

/// For `execl` and its kin, whose arguments end with a null. `execle` has its environment after it.
int exec_listed(const Child& child, const char* first, va_list rest, bool has_environment) {
  va_list counted;
  va_copy(counted, rest);
  std::size_t count = 1;
  while (va_arg(counted, char*) != nullptr) ++count;
  va_end(counted);
  char** const words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (std::size_t index = 1; index <= count; ++index) words[index] = va_arg(rest, char*);
  return has_environment ? exec_in(child, words, va_arg(rest, Words)) : exec_here(child, words);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

int execv(const char* path, Words words) noexcept { return exec_here({path}, words); }

int execvp(const char* name, Words words) noexcept {
  return exec_here({.path = name, .is_searched = true}, words);
}

int execve(const char* path, Words words, Words environment) noexcept {
  return exec_in({path}, words, environment);
}

int execvpe(const char* name, Words words, Words environment) noexcept {
  return exec_in({.path = name, .is_searched = true}, words, environment);
}

int fexecve(int file, Words words, Words environment) noexcept {
  return start_child({.path = "", .directory = file}, environment,
                     [&](Words chosen) { return next_fexecve.get()(file, words, chosen); });
}

int execveat(int directory, const char* path, Words words, Words environment, int flags) noexcept {
  return start_child({.path = path, .directory = directory}, environment, [&](Words chosen) {
    if (auto* next = next_execveat.get()) return next(directory, path, words, chosen, flags);
    // glibc has it from 2.34.
    return static_cast<int>(syscall(SYS_execveat, directory, path, words, chosen, flags));
  });
}

int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = exec_listed({path}, first, rest, /*has_environment=*/false);
  va_end(rest);
  return result;
}

int execlp(const char* name, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result =
      exec_listed({.path = name, .is_searched = true}, first, rest, /*has_environment=*/false);
  va_end(rest);
  return result;
}

int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = exec_listed({path}, first, rest, /*has_environment=*/true);
  va_end(rest);
  return result;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
