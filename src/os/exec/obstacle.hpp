// Whether a program can take the preloaded library, as far as its files show. `find_obstacle` and
// its kin are safe after vfork and in a signal handler. They may change errno.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>

namespace trimtab::os {

enum class Obstacle : std::uint8_t {
  kNone,
  kMissing,  ///< The program, its interpreter or its loader. It will not start either way.
  kStatic,
  kUnreadable,
  kSetId,
  kOtherMachine,
  kOtherLibc,
  kOlderGlibc,
  kSanitizer,
};

/// As in "it runs without Trimtab, because ...". Empty for `kNone` and `kMissing`.
std::string_view explain(Obstacle obstacle);

/// Whether LD_PRELOAD may name the library. A static program ignores it, and hands it on.
constexpr bool may_inherit_preload(Obstacle obstacle) {
  return obstacle == Obstacle::kNone || obstacle == Obstacle::kMissing ||
         obstacle == Obstacle::kStatic;
}

struct FileId {
  dev_t device = 0;
  ino_t inode = 0;

  bool operator==(const FileId&) const = default;
};

/// The dynamic loader of this process, which is known to take the library. It takes that loader's
/// lock, and must be called before the process changes its root.
FileId own_loader();

/// For a child that changes its directory first. Nothing with a relative path can be read there.
inline constexpr int kUnknownDirectory = -1;

/// For the program that `execveat` would start. It follows a script to its interpreter.
Obstacle find_obstacle(int directory, const char* path, FileId known_loader);
/// For the one that `execvp` would start in `directory`.
Obstacle find_obstacle_on_path(int directory, const char* name, FileId known_loader);

}  // namespace trimtab::os
