// How the preloaded library comes to life. Calls arrive before its constructor has run.
#include "preload/family.hpp"

#include <gnu/libc-version.h>
#include <pthread.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "hooks/process.hpp"
#include "os/system.hpp"

namespace trimtab::preload {
namespace {

using hooks::Finding;
using hooks::MallocFamily;

/// Constant, and not destroyed at exit, when blocks are still freed.
union NoAddresses {
  constexpr NoAddresses() : set() {}
  ~NoAddresses() {}  // NOLINT(modernize-use-equals-default): a default one would be deleted.
  memory::AddressSet set;
};
constinit NoAddresses no_addresses;

constexpr hooks::HeapHooks kNoHeap{
    .threshold = SIZE_MAX,
    .addresses = &no_addresses.set,
    .allocate = [](std::size_t, std::size_t, bool, const void*) -> void* { return nullptr; },
    .observe = nullptr,
    .reallocate = nullptr,
    .deallocate = nullptr,
    .usable_size = nullptr,
    .move_out = nullptr,
    .release = [] { return std::size_t{0}; },
    .make_room = [] { return false; },
    .over_glibc = false,
    .count_small_blocks = nullptr,
    .note_mapped_free = nullptr,
    .expect_growth = [](std::size_t, bool) {},
    .tune = nullptr,
    .usage = nullptr,
    .note_change = [](const void*, std::size_t) {},
    .take_advice = [](const void*, std::size_t, int) { return false; },
};

constinit MallocFamily passing{.heap = kNoHeap, .next = {}};
constinit MallocFamily probing{};
constinit MallocFamily serving{};
constinit std::atomic<bool> probe_arrived = false;
constinit thread_local std::atomic<bool> resolving = false;
constinit std::atomic<bool> resolved = false;

template <class Function>
void look_up(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// False inside the look-up itself: before glibc 2.34 dlsym calls calloc, and can do without.
///
/// The first call may come from inside a sanitizer's start, when its hook of pthread_once would
/// crash. No other thread exists before the first call ends, since starting one allocates.
bool resolve() {
  if (resolved) return true;
  if (resolving.exchange(true)) return false;
  const os::KeptErrno kept;
  look_up(passing.next.malloc, "malloc");
  look_up(passing.next.calloc, "calloc");
  look_up(passing.next.realloc, "realloc");
  look_up(passing.next.free, "free");
  look_up(passing.next.posix_memalign, "posix_memalign");
  look_up(passing.next.malloc_usable_size, "malloc_usable_size");
  look_up(passing.next.malloc_trim, "malloc_trim");
  current_family = &passing;
  resolved = true;
  return true;
}

constexpr MallocFamily kUnresolved{
    .heap = kNoHeap,
    .next = {
        .malloc = [](std::size_t size) { return resolve() ? passing.next.malloc(size) : nullptr; },
        .calloc =
            [](std::size_t count, std::size_t size) {
              return resolve() ? passing.next.calloc(count, size) : nullptr;
            },
        .realloc =
            [](void* block, std::size_t size) {
              return resolve() ? passing.next.realloc(block, size) : nullptr;
            },
        .free =
            [](void* block) {
              if (resolve()) passing.next.free(block);
            },
        .posix_memalign =
            [](void** block, std::size_t alignment, std::size_t size) {
              return resolve() ? passing.next.posix_memalign(block, alignment, size) : ENOMEM;
            },
        .malloc_usable_size =
            [](void* block) { return resolve() ? passing.next.malloc_usable_size(block) : 0; },
        .malloc_trim =
            [](std::size_t pad) { return resolve() ? passing.next.malloc_trim(pad) : 0; },
    }};

Dl_info library_of(const void* address) {
  Dl_info library{};
  dladdr(address, &library);
  return library;
}

template <class Function>
const void* code(Function* function) {
  return reinterpret_cast<const void*>(function);
}

/// The library of the next malloc, unless that is glibc.
const Dl_info& other_allocator() {
  static Dl_info library{};
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    resolve();
    const Dl_info found = library_of(code(passing.next.malloc));
    if (found.dli_fbase != library_of(gnu_get_libc_version()).dli_fbase) library = found;
  });
  return library;
}

bool malloc_reaches_us() {
  probing = passing;
  probing.next.malloc = [](std::size_t size) {
    probe_arrived = true;
    return passing.next.malloc(size);
  };
  current_family = &probing;
  void* (*volatile process_malloc)(std::size_t) = std::malloc;
  std::free(process_malloc(1));
  current_family = &passing;
  return probe_arrived;
}

bool was_preloaded(const char* path) {
  const char* slash = std::strrchr(path, '/');
  const char* preloads = std::getenv("LD_PRELOAD");
  return preloads != nullptr &&
         std::strstr(preloads, slash == nullptr ? path : slash + 1) != nullptr;
}

bool has_symbol(const char* name) {
  const bool found = dlsym(RTLD_DEFAULT, name) != nullptr;
  dlerror();
  return found;
}

Finding examine_program() {
  const char* other = other_allocator().dli_fname;
  if (other != nullptr && has_symbol("__sanitizer_set_report_path")) return Finding::kSanitizer;
  if (!malloc_reaches_us()) return Finding::kMallocNotOurs;
  return other == nullptr || was_preloaded(other) ? Finding::kOrdinary : Finding::kLinkedAllocator;
}

[[gnu::constructor]] void attach() {
  const os::KeptErrno kept;
  resolve();
  const hooks::HeapHooks* heap = trimtab_attach_preload(TRIMTAB_VERSION, examine_program());
  if (heap == nullptr) return;
  serving = {.heap = *heap,
             .next = passing.next,
             .tallies = heap->over_glibc && hooks::small_block_tally::watch_thread_exits()};
  current_family = &serving;
}

}  // namespace

constinit std::atomic<const MallocFamily*> current_family = &kUnresolved;

bool is_from_other_allocator(const void* function) {
  const void* base = other_allocator().dli_fbase;
  return base != nullptr && library_of(function).dli_fbase == base;
}

}  // namespace trimtab::preload

/// AddressSanitizer stops a program whose first library is not its own, unless told otherwise. That
/// is left for a program that no hook of ours has started, such as a container's first.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
