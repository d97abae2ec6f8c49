// The system calls are bare, since another preloaded library may hook libc's with code that is not
// safe after vfork.
#include "os/exec/obstacle.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <paths.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "os/exec/path_search.hpp"
#include "os/exec/preload_list.hpp"
#include "os/exec/program_file.hpp"
#include "os/units.hpp"

namespace trimtab::os {
namespace {

// The kernel's limits: how much it reads of a script, and how many files of a chain of scripts.
constexpr std::size_t kScriptHead = 256;
constexpr int kLongestChain = 6;

/// Opening anything else may block, or have an effect.
bool is_regular(int directory, const char* path, struct stat& status) {
  return syscall(SYS_newfstatat, directory, path, &status, AT_EMPTY_PATH) == 0 &&
         S_ISREG(status.st_mode);
}

bool is_out_of_sight(int directory, const char* path) {
  return directory == kUnknownDirectory && *path != '/';
}

bool changes_user(const struct stat& status) {
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != syscall(SYS_getuid)) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != syscall(SYS_getgid));
}

/// The 36 of 2.36, from what the loader prints for --version. 0 before 2.33, which added that.
int glibc_minor_version(ProgramFile& loader) {
  constexpr std::string_view kLead = "release version 2.";
  constexpr std::size_t kStep = 480;
  constexpr std::size_t kOverlap = 32;
  constexpr std::uint64_t kFarthest = kMiB;  // A whole loader has a quarter of that.
  // The strings end shortly before the dynamic section, so the search goes backwards from there.
  const std::uint64_t end = loader.segment(PT_DYNAMIC).value_or(Elf64_Phdr{}).p_offset;
  for (std::uint64_t back = kStep; back <= std::min(end, kFarthest); back += kStep) {
    const std::string_view bytes = loader.bytes_at(end - back, kStep + kOverlap);
    const std::size_t found = bytes.find(kLead);
    if (found >= kStep) continue;
    int minor = 0;
    std::from_chars(bytes.begin() + found + kLead.size(), bytes.end(), minor);
    return minor;
  }
  return 0;
}

Obstacle judge_loader(ProgramFile& loader) {
  if (!loader.exports("_rtld_global")) return Obstacle::kOtherLibc;
  return glibc_minor_version(loader) >= __GLIBC_MINOR__ ? Obstacle::kNone : Obstacle::kOlderGlibc;
}

/// Not inlined, so that only an unknown loader costs the stack a second buffer.
[[gnu::noinline]] Obstacle judge_loader_at(int directory, const char* path) {
  ProgramFile loader(directory, path);
  return loader.read_native_header() ? judge_loader(loader) : Obstacle::kUnreadable;
}

bool is_sanitizer_runtime(std::string_view library) {
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"libasan.", "libhwasan.", "liblsan.", "libtsan.", "libclang_rt."});
  return std::ranges::any_of(
      kStarts, [name = file_name(library)](auto start) { return name.starts_with(start); });
}

Obstacle judge_elf(ProgramFile& file, FileId id, int directory, FileId known_loader) {
  if (!file.read_native_header()) return Obstacle::kOtherMachine;
  const std::optional interpreter = file.segment(PT_INTERP);
  if (!interpreter) {
    if (id == known_loader) return Obstacle::kNone;
    // A loader names no loader either, but preloads when it is run by hand, as `ldd` does.
    return file.exports("__tls_get_addr") ? judge_loader(file) : Obstacle::kStatic;
  }
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it ends with a NUL.
  const char* loader = file.string_at(interpreter->p_offset).data();
  if (*loader == '\0' || is_out_of_sight(directory, loader)) return Obstacle::kUnreadable;
  struct stat status{};
  if (!is_regular(directory, loader, status)) return Obstacle::kMissing;
  if (FileId{status.st_dev, status.st_ino} != known_loader) {
    const Obstacle obstacle = judge_loader_at(directory, loader);
    if (obstacle != Obstacle::kNone) return obstacle;
  }
  // GCC puts the runtime first among the libraries. Clang links it in, and exports its interface.
  const bool is_sanitized =
      is_sanitizer_runtime(file.first_needed()) || file.exports("__sanitizer_set_report_path");
  return is_sanitized ? Obstacle::kSanitizer : Obstacle::kNone;
}

/// `execvp` and the shells give a file that names none to the shell.
std::string_view interpreter_of(std::string_view head) {
  if (!head.starts_with("#!")) return _PATH_BSHELL;
  head.remove_prefix(std::min(head.find_first_not_of(" \t", 2), head.size()));
  const std::size_t end = head.find_first_of(std::string_view(" \t\n\0", 4));
  if (end != std::string_view::npos) head.remove_suffix(head.size() - end);
  return head.empty() ? _PATH_BSHELL : head;
}

}  // namespace

std::string_view explain(Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::kNone:
    case Obstacle::kMissing:
      return "";
    case Obstacle::kStatic:
      return "it is statically linked";
    case Obstacle::kUnreadable:
      return "it cannot be read, to see how it is linked";
    case Obstacle::kSetId:
      return "it is setuid or setgid";
    case Obstacle::kOtherMachine:
      return "it is a 32-bit program, or one for another processor";
    case Obstacle::kOtherLibc:
      return "it uses another C library than glibc";
    case Obstacle::kOlderGlibc:
      return "it uses an older glibc than Trimtab was built for";
    case Obstacle::kSanitizer:
      return "it is built with a sanitizer, which must see every block";
  }
  __builtin_unreachable();
}

FileId own_loader() {
  Dl_info loader{};
  struct stat status{};
  if (dladdr(pointer_to(getauxval(AT_BASE)), &loader) == 0 ||
      !is_regular(AT_FDCWD, loader.dli_fname, status)) {
    return {};
  }
  return {status.st_dev, status.st_ino};
}

Obstacle find_obstacle(int directory, const char* path, FileId known_loader) {
  std::array<char, kScriptHead> interpreter;
  for (int link = 0; link < kLongestChain; ++link) {
    if (is_out_of_sight(directory, path)) return Obstacle::kUnreadable;
    struct stat status{};
    if (!is_regular(directory, path, status)) return Obstacle::kMissing;
    ProgramFile file(directory, path);
    // What a file names is relative to the working directory.
    if (directory != kUnknownDirectory) directory = AT_FDCWD;
    const std::string_view head = file.bytes_at(0, kScriptHead);
    const bool is_unreadable = head.empty() && status.st_size != 0;
    if (is_unreadable || head.starts_with(ELFMAG)) {
      if (changes_user(status)) return Obstacle::kSetId;
      if (is_unreadable) return Obstacle::kUnreadable;
      return judge_elf(file, {status.st_dev, status.st_ino}, directory, known_loader);
    }
    *std::ranges::copy(interpreter_of(head), interpreter.begin()).out = '\0';
    path = interpreter.data();
  }
  return Obstacle::kMissing;
}

Obstacle find_obstacle_on_path(int directory, const char* name, FileId known_loader) {
  Obstacle obstacle = Obstacle::kMissing;
  search_path(name, [&](const char* path) {
    if (is_out_of_sight(directory, path) || syscall(SYS_faccessat, directory, path, X_OK) == 0) {
      obstacle = find_obstacle(directory, path, known_loader);
    }
    return obstacle != Obstacle::kMissing;
  });
  return obstacle;
}

}  // namespace trimtab::os
