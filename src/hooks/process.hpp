// How Trimtab came into this process, and what it has done there.
#pragma once

#include <cstdint>

#include "hooks/heap_hooks.hpp"
#include "os/text.hpp"

namespace trimtab::hooks {

/// What the preloaded library found of the program's allocator.
enum class Finding : std::uint8_t {
  kOrdinary,
  kMallocNotOurs,    ///< Calls of malloc do not reach the preloaded library.
  kLinkedAllocator,  ///< The program may pass its blocks to that allocator's other functions.
  kSanitizer,
};

/// Does what `trimtab run` does, from inside.
void enable();

/// Whether Trimtab is turned on, in either way.
bool has_fixes();

/// Adds this process to the file in TRIMTAB_STATS, if there is one. That happens at exit otherwise.
void write_stats_once();

/// Whether the interposed malloc gives large blocks to the heap.
bool preload_serves_heap();

/// Appends the JSON object that `trimtab_stats` documents.
void describe_process(os::Text& json);

}  // namespace trimtab::hooks

/// The preloaded library's only way into the core. Its name and first argument never change, so
/// that a core of another version can refuse. Null means that the library is to stand aside.
extern "C" [[gnu::visibility("default")]] const trimtab::hooks::HeapHooks* trimtab_attach_preload(
    const char* version, trimtab::hooks::Finding finding);

/// `os::is_sandboxed()`, for the preloaded library.
extern "C" [[gnu::visibility("default")]] bool trimtab_is_sandboxed();
