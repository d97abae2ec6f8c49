#pragma once

#pragma GCC visibility push(default)
namespace trimtab::detail {

/// What `SkipInit` calls in the core library. Not for direct use.
void begin_skip_init() noexcept;
/// False if this thread has no scope to end.
bool end_skip_init() noexcept;

}  // namespace trimtab::detail
#pragma GCC visibility pop

namespace trimtab::torch {

/// Declares that every tensor which this thread fills by `uniform_` or `normal_` while the object
/// lives will be overwritten before it is read. That includes `rand`, `randn` and the weights of
/// new layers. libtorch's large fills on the CPU then write nothing, and only advance the
/// generator.
///
/// Scopes nest, and end on the thread that began them. Where Trimtab cannot attach to libtorch,
/// the fills run as usual.
class [[nodiscard]] SkipInit {
 public:
  SkipInit() noexcept { detail::begin_skip_init(); }
  ~SkipInit() { detail::end_skip_init(); }
  SkipInit(const SkipInit&) = delete;
  SkipInit& operator=(const SkipInit&) = delete;
};

}  // namespace trimtab::torch
