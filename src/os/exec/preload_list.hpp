// Trimtab's entries in LD_PRELOAD. All of it is safe after vfork and in a signal handler.
#pragma once

#include <alloca.h>

#include <cstddef>
#include <string_view>

namespace trimtab::os {

inline constexpr std::string_view kPreloadLibrary = "libtrimtab_preload.so";
/// The same with operator new, to go in front of another allocator. It lies beside the first.
inline constexpr std::string_view kPreloadLibraryWithNew = "libtrimtab_preload_new.so";

constexpr std::string_view file_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
}

/// Whether this path names any copy of Trimtab's preloaded library.
bool is_our_library(std::string_view path);

/// Removes the first entry from a value of LD_PRELOAD, and returns it. Empty at the end.
std::string_view take_entry(std::string_view& list);

/// Copies the entries that are not ours, with colons between them, and returns the end of the
/// copy. That is never longer than `list`.
char* copy_other_entries(std::string_view list, char* copy);

/// The value of LD_PRELOAD that the loader would find there. `environment` may be null.
std::string_view preload_list_of(char* const* environment);

/// The bytes that `copy_without_preload` needs.
std::size_t room_without_preload(char* const* environment);
/// Copies the array without our entries, and without LD_PRELOAD if it has no others.
char* const* copy_without_preload(char* const* environment, void* room);

/// Returns `start(copy)`. The copy lies on the stack, the only memory that a child of vfork can
/// take without leaving it to its parent.
template <class Start>
[[gnu::noinline]] int start_without_preload(char* const* environment, Start start) {
  void* const room = alloca(room_without_preload(environment));
  return start(copy_without_preload(environment, room));
}

}  // namespace trimtab::os
