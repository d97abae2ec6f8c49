// Where the adapter enters libtorch: the pointer through which an operator calls its CPU kernel.
//
// By then libtorch has checked the arguments and told autograd, so neither is repeated here. The
// dispatcher is the usual way in, but overriding a kernel there prints a warning, and is not safe
// while other threads run operators.
#pragma once

// libtorch's build defines these, and its headers do not. They name the kernels to choose from,
// and are part of a function's signature, so a libtorch with another set fails to link.
#if defined(__x86_64__)
#define HAVE_AVX2_CPU_DEFINITION
#define HAVE_AVX512_CPU_DEFINITION
#elif defined(__aarch64__)
#define HAVE_SVE_CPU_DEFINITION
#define HAVE_SVE256_CPU_DEFINITION
#endif

#include <ATen/native/DispatchStub.h>

#include <atomic>
#include <type_traits>
#include <utility>

namespace trimtab::torch {

template <class Stub>
class KernelSlot {
 public:
  using Kernel = Stub::FnPtr;

  constexpr KernelSlot(Stub& stub, Kernel ours) noexcept : stub_(&stub), ours_(ours) {}

  void take() {
    pointer_in(original_) = pointer_in(*stub_).load();
    pointer_in(*stub_) = reinterpret_cast<void*>(ours_);
  }

  [[nodiscard]] bool is_ours() const {
    return pointer_in(*stub_) == reinterpret_cast<void*>(ours_);
  }

  template <class... Arguments>
  void call_original(Arguments&&... arguments) {
    original_(c10::DeviceType::CPU, std::forward<Arguments>(arguments)...);
  }

 private:
  static std::atomic<void*>& pointer_in(Stub& stub) {
    using Impl = at::native::DispatchStubImpl;
    static_assert(std::is_standard_layout_v<Stub> && sizeof(Stub) == sizeof(Impl),
                  "this libtorch keeps its kernels in a way that Trimtab does not know");
    return reinterpret_cast<Impl&>(stub).cpu_dispatch_ptr;
  }

  Stub* stub_;
  Kernel ours_;
  /// A stub of the same type chooses the same kernel, and does so at its first call. Choosing
  /// sooner would read ATEN_CPU_CAPABILITY before the program has had its chance to set it.
  Stub original_;
};

}  // namespace trimtab::torch
