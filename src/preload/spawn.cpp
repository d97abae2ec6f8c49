// The interposed posix_spawn, and the functions that start a shell through glibc's own.
#include <dlfcn.h>
#include <spawn.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "os/exec/obstacle.hpp"
#include "preload/family.hpp"
#include "preload/inheritance.hpp"
#include "preload/shell_environment.hpp"

namespace {

namespace os = trimtab::os;
using trimtab::preload::Child;
using trimtab::preload::Next;
using trimtab::preload::ShellEnvironment;
using Words = char* const*;
using Actions = posix_spawn_file_actions_t;
using Spawn = int(pid_t*, const char*, const Actions*, const posix_spawnattr_t*, Words, Words);

/// On x86-64, glibc has two versions of each. A program that was linked before 2.15, as conda's
/// often are, gets one that gives a script without "#!" to the shell.
class NextSpawn {
 public:
  explicit constexpr NextSpawn(const char* name) : any_(name) {}

  Spawn* get(bool is_old) {
    if (!looked_up_.load(std::memory_order_acquire)) look_up();
    return (is_old ? old_ : new_).load(std::memory_order_relaxed);
  }

 private:
  void look_up() {
    Spawn* const any = any_.get();
    old_ = new_ = any;
#ifdef __x86_64__
    auto* const old = reinterpret_cast<Spawn*>(dlvsym(RTLD_NEXT, any_.name(), "GLIBC_2.2.5"));
    auto* const current = reinterpret_cast<Spawn*>(dlvsym(RTLD_NEXT, any_.name(), "GLIBC_2.15"));
    // Otherwise it is another library's hook, which gets all calls as it would without ours.
    if (any == old || any == current) {
      old_ = old;
      new_ = current;
    }
#endif
    looked_up_.store(true, std::memory_order_release);
  }

  Next<Spawn> any_;
  std::atomic<Spawn*> old_ = nullptr;
  std::atomic<Spawn*> new_ = nullptr;
  std::atomic<bool> looked_up_ = false;
};

constinit NextSpawn next_spawn("posix_spawn");
constinit NextSpawn next_spawnp("posix_spawnp");
constinit Next<int(const char*)> next_system("system");
constinit Next<FILE*(const char*, const char*)> next_popen("popen");
constinit Next<int(const char*, wordexp_t*, int)> next_wordexp("wordexp");

[[gnu::constructor]] void look_up_early() {
  next_spawn.get(false);
  next_spawnp.get(false);
  next_system.get();
  next_popen.get();
  next_wordexp.get();
}

/// No function reads an action back, so this knows the layout in glibc's posix/spawn_int.h.
bool changes_directory(const Actions* actions) {
  struct Action {
    enum Kind : int { kChdir = 3, kFchdir = 4 } kind;  // NOLINT(performance-enum-size)
    std::array<void*, 3> arguments;
  };
  if (actions == nullptr) return false;
  const std::span list(reinterpret_cast<const Action*>(actions->__actions),
                       static_cast<std::size_t>(actions->__used));
  return std::ranges::any_of(list, [](const Action& action) {
    return action.kind == Action::kChdir || action.kind == Action::kFchdir;
  });
}

template <bool kIsSearched, bool kIsOld>
int spawn(pid_t* pid, const char* path, const Actions* actions, const posix_spawnattr_t* attributes,
          Words words, Words environment) {
  const Child child{path, kIsSearched,
                    changes_directory(actions) ? os::kUnknownDirectory : AT_FDCWD};
  return trimtab::preload::start_child(child, environment, [&](Words chosen) {
    Spawn* const next = (kIsSearched ? next_spawnp : next_spawn).get(kIsOld);
    return next(pid, path, actions, attributes, words, chosen);
  });
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

int posix_spawn(pid_t* pid, const char* path, const Actions* actions,
                const posix_spawnattr_t* attributes, Words words, Words environment) {
  return spawn<false, false>(pid, path, actions, attributes, words, environment);
}

int posix_spawnp(pid_t* pid, const char* name, const Actions* actions,
                 const posix_spawnattr_t* attributes, Words words, Words environment) {
  return spawn<true, false>(pid, name, actions, attributes, words, environment);
}

#ifdef __x86_64__
// spawn.map gives the two above their version, and hides these two names.
int trimtab_old_spawn(pid_t* pid, const char* path, const Actions* actions,
                      const posix_spawnattr_t* attributes, Words words, Words environment) {
  return spawn<false, true>(pid, path, actions, attributes, words, environment);
}

int trimtab_old_spawnp(pid_t* pid, const char* name, const Actions* actions,
                       const posix_spawnattr_t* attributes, Words words, Words environment) {
  return spawn<true, true>(pid, name, actions, attributes, words, environment);
}

asm(".symver trimtab_old_spawn, posix_spawn@GLIBC_2.2.5");
asm(".symver trimtab_old_spawnp, posix_spawnp@GLIBC_2.2.5");
#endif

int system(const char* command) {
  const ShellEnvironment environment;
  return next_system.get()(command);
}

FILE* popen(const char* command, const char* mode) {
  const ShellEnvironment environment;
  return next_popen.get()(command, mode);
}

int wordexp(const char* words, wordexp_t* result, int flags) {
  if ((flags & WRDE_NOCMD) != 0) return next_wordexp.get()(words, result, flags);
  const ShellEnvironment environment;
  return next_wordexp.get()(words, result, flags);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
