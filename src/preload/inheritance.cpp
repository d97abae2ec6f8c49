#include "preload/inheritance.hpp"

#include <alloca.h>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "hooks/process.hpp"
#include "os/exec/obstacle.hpp"
#include "os/exec/preload_list.hpp"
#include "os/system.hpp"

// A core of another version may lack it, and this library must still load beside that.
#pragma weak trimtab_is_sandboxed

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __msan_init();

namespace trimtab::preload {
namespace {

constexpr std::string_view kCoreLibrary = "libtrimtab_core.so.0";

constinit os::FileId known_loader;
constinit const char* own_path = "";

[[gnu::constructor]] void note_origin() {
  const os::KeptErrno kept;
  known_loader = os::own_loader();
  if (Dl_info own{}; dladdr(&own_path, &own) != 0) own_path = own.dli_fname;
}

/// By the real user, and without the capabilities that `exec` is about to take from any but root.
[[gnu::noinline]] bool is_readable(int directory, std::string_view folder, std::string_view name) {
  if (folder.size() + name.size() >= PATH_MAX) return false;
  char* const path = static_cast<char*>(alloca(folder.size() + name.size() + 1));
  *std::ranges::copy(name, std::ranges::copy(folder, path).out).out = '\0';
  return syscall(SYS_faccessat, directory, path, R_OK) == 0;
}

/// The process may have changed its root, its user or its directory, or Trimtab may be uninstalled.
bool can_be_loaded(int directory, std::string_view entry) {
  // The loader searches for such an entry, or expands it, as it did for this process.
  if (os::file_name(entry) == entry || entry.find('$') != std::string_view::npos) entry = own_path;
  const std::string_view name = os::file_name(entry);
  entry.remove_suffix(name.size());
  return is_readable(directory, entry, name) && is_readable(directory, entry, kCoreLibrary);
}

template <class Test>
bool has_entry(std::string_view list, Test test) {
  for (std::string_view entry; !(entry = os::take_entry(list)).empty();) {
    if (test(entry)) return true;
  }
  return false;
}

}  // namespace

bool must_leave_out(const Child& child, char* const* environment) {
  const std::string_view list = os::preload_list_of(environment);
  if (!has_entry(list, os::is_our_library)) return false;
  // The child inherits the filter, which may kill either process for a system call of ours.
  if (trimtab_is_sandboxed != nullptr && trimtab_is_sandboxed()) return true;
  // MemorySanitizer would report each buffer that we fill and hand to a string function.
  if (__msan_init != nullptr) return true;

  const os::KeptErrno kept;
  const auto find = child.is_searched ? os::find_obstacle_on_path : os::find_obstacle;
  const os::Obstacle obstacle = find(child.directory, child.path, known_loader);
  if (obstacle == os::Obstacle::kMissing) return false;
  const int directory = child.directory == os::kUnknownDirectory ? child.directory : AT_FDCWD;
  return !os::may_inherit_preload(obstacle) || has_entry(list, [&](std::string_view entry) {
    return os::is_our_library(entry) && !can_be_loaded(directory, entry);
  });
}

}  // namespace trimtab::preload
