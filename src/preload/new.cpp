// The interposed operators new and delete, for use in front of another preloaded allocator.
//
// The C++ runtime's own operators call malloc and each other, in ways that a program which replaces
// some of them relies on, so calls are passed to them untouched. Another preloaded allocator's
// operators do not call malloc, and only then are large blocks taken here. A runtime that was
// loaded privately, as by Python, is out of RTLD_NEXT's sight, and malloc stands in for it.
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "preload/family.hpp"

namespace {

using std::align_val_t;
using std::nothrow_t;
using std::size_t;
using trimtab::preload::family;
using trimtab::preload::Next;

constinit std::atomic<bool> bypasses_malloc = false;

// Each form has its own, and `look_up_early` goes through them.
constinit Next<void*(size_t)> new_single("_Znwm");
constinit Next<void*(size_t)> new_array("_Znam");
constinit Next<void*(size_t, const nothrow_t&)> new_single_nothrow("_ZnwmRKSt9nothrow_t");
constinit Next<void*(size_t, const nothrow_t&)> new_array_nothrow("_ZnamRKSt9nothrow_t");
constinit Next<void*(size_t, align_val_t)> new_single_aligned("_ZnwmSt11align_val_t");
constinit Next<void*(size_t, align_val_t)> new_array_aligned("_ZnamSt11align_val_t");
constinit Next<void*(size_t, align_val_t, const nothrow_t&)> new_single_both(
    "_ZnwmSt11align_val_tRKSt9nothrow_t");
constinit Next<void*(size_t, align_val_t, const nothrow_t&)> new_array_both(
    "_ZnamSt11align_val_tRKSt9nothrow_t");
constinit Next<void(void*)> delete_single("_ZdlPv");
constinit Next<void(void*)> delete_array("_ZdaPv");
constinit Next<void(void*, size_t)> delete_single_sized("_ZdlPvm");
constinit Next<void(void*, size_t)> delete_array_sized("_ZdaPvm");
constinit Next<void(void*, const nothrow_t&)> delete_single_nothrow("_ZdlPvRKSt9nothrow_t");
constinit Next<void(void*, const nothrow_t&)> delete_array_nothrow("_ZdaPvRKSt9nothrow_t");
constinit Next<void(void*, align_val_t)> delete_single_aligned("_ZdlPvSt11align_val_t");
constinit Next<void(void*, align_val_t)> delete_array_aligned("_ZdaPvSt11align_val_t");
constinit Next<void(void*, size_t, align_val_t)> delete_single_sized_aligned(
    "_ZdlPvmSt11align_val_t");
constinit Next<void(void*, size_t, align_val_t)> delete_array_sized_aligned(
    "_ZdaPvmSt11align_val_t");
constinit Next<void(void*, align_val_t, const nothrow_t&)> delete_single_both(
    "_ZdlPvSt11align_val_tRKSt9nothrow_t");
constinit Next<void(void*, align_val_t, const nothrow_t&)> delete_array_both(
    "_ZdaPvSt11align_val_tRKSt9nothrow_t");

/// All at once, so that a runtime which is loaded later cannot serve one half of a pair.
[[gnu::constructor]] void look_up_early() {
  [](auto&... forms) { (forms.get(), ...); }(
      new_single, new_array, new_single_nothrow, new_array_nothrow, new_single_aligned,
      new_array_aligned, new_single_both, new_array_both, delete_single, delete_array,
      delete_single_sized, delete_array_sized, delete_single_nothrow, delete_array_nothrow,
      delete_single_aligned, delete_array_aligned, delete_single_sized_aligned,
      delete_array_sized_aligned, delete_single_both, delete_array_both);
  bypasses_malloc =
      trimtab::preload::is_from_other_allocator(reinterpret_cast<void*>(new_single.get()));
}

constexpr size_t alignment_in() { return alignof(std::max_align_t); }
constexpr size_t alignment_in(const nothrow_t& /*tag*/) { return alignment_in(); }
template <class... Rest>
constexpr size_t alignment_in(align_val_t alignment, const Rest&... /*rest*/) {
  return std::max(static_cast<size_t>(alignment), alignment_in());
}

/// The operator that the caller would have reached. Only it can run the new-handler and throw.
[[gnu::cold]] void* private_definition(const char* name, const void* caller) {
  Dl_info info{};
  dladdr(caller, &info);
  for (const char* library : {info.dli_fname, "libstdc++.so.6", "libc++.so.1"}) {
    void* handle = library == nullptr ? nullptr : dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    void* found = dlsym(handle, name);
    dlclose(handle);
    if (found != nullptr) return found;
  }
  std::abort();  // As a program does that has no way to throw.
}

template <class... Options, class... Given>
[[gnu::always_inline]] inline void* allocate(Next<void*(size_t, Options...)>& next, size_t size,
                                             const Given&... options) {
  const void* caller = __builtin_return_address(0);
  const size_t alignment = alignment_in(options...);
  auto* function = next.get();
  if (function == nullptr) {
    void* block = nullptr;
    if (alignment == alignment_in()) {
      block = std::malloc(std::max<size_t>(size, 1));
    } else if (posix_memalign(&block, alignment, std::max<size_t>(size, 1)) != 0) {
      block = nullptr;
    }
    if (block != nullptr) [[likely]]
      return block;
    function = reinterpret_cast<decltype(function)>(private_definition(next.name(), caller));
  } else if (size >= family().heap.threshold && bypasses_malloc) [[unlikely]] {
    if (void* block = family().heap.allocate(size, alignment, false, caller)) return block;
  }
  return function(size, options...);
}

template <class... Options, class... Given>
void deallocate(Next<void(void*, Options...)>& next, void* block, const Given&... options) {
  auto* function = next.get();
  if (function == nullptr) return std::free(block);
  if (bypasses_malloc.load(std::memory_order_relaxed) && family().owns(block)) {
    return family().heap.deallocate(block);
  }
  function(block, options...);
}

}  // namespace

// clang-format off
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t n) { return allocate(new_single, n); }
void* operator new[](size_t n) { return allocate(new_array, n); }
void* operator new(size_t n, const nothrow_t& t) noexcept { return allocate(new_single_nothrow, n, t); }
void* operator new[](size_t n, const nothrow_t& t) noexcept { return allocate(new_array_nothrow, n, t); }
void* operator new(size_t n, align_val_t a) { return allocate(new_single_aligned, n, a); }
void* operator new[](size_t n, align_val_t a) { return allocate(new_array_aligned, n, a); }
void* operator new(size_t n, align_val_t a, const nothrow_t& t) noexcept { return allocate(new_single_both, n, a, t); }
void* operator new[](size_t n, align_val_t a, const nothrow_t& t) noexcept { return allocate(new_array_both, n, a, t); }

void operator delete(void* p) noexcept { deallocate(delete_single, p); }
void operator delete[](void* p) noexcept { deallocate(delete_array, p); }
void operator delete(void* p, size_t n) noexcept { deallocate(delete_single_sized, p, n); }
void operator delete[](void* p, size_t n) noexcept { deallocate(delete_array_sized, p, n); }
void operator delete(void* p, const nothrow_t& t) noexcept { deallocate(delete_single_nothrow, p, t); }
void operator delete[](void* p, const nothrow_t& t) noexcept { deallocate(delete_array_nothrow, p, t); }
void operator delete(void* p, align_val_t a) noexcept { deallocate(delete_single_aligned, p, a); }
void operator delete[](void* p, align_val_t a) noexcept { deallocate(delete_array_aligned, p, a); }
void operator delete(void* p, size_t n, align_val_t a) noexcept { deallocate(delete_single_sized_aligned, p, n, a); }
void operator delete[](void* p, size_t n, align_val_t a) noexcept { deallocate(delete_array_sized_aligned, p, n, a); }
void operator delete(void* p, align_val_t a, const nothrow_t& t) noexcept { deallocate(delete_single_both, p, a, t); }
void operator delete[](void* p, align_val_t a, const nothrow_t& t) noexcept { deallocate(delete_array_both, p, a, t); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// clang-format on
