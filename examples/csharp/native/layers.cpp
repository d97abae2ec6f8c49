// The native half of the C# example: plain C functions over libtorch, as TorchSharp has in
// libLibTorchSharp.so. It knows nothing of Trimtab.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/GradMode.h>

#include <cstdint>
#include <exception>
#include <mutex>
#include <string>

namespace {

thread_local std::string last_error;

/// No exception may reach .NET. Null means failure.
template <class Make>
at::Tensor* guarded(Make make) noexcept {
  try {
    return make();
  } catch (const std::exception& error) {
    last_error = error.what();
    return nullptr;
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* layers_last_error() { return last_error.c_str(); }

void layers_seed(std::uint64_t seed) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);
}

at::Tensor* layers_parameter(std::int64_t rows, std::int64_t columns) {
  return guarded([&] {
    return new at::Tensor(at::empty({rows, columns}, at::kBFloat16).set_requires_grad(true));
  });
}

at::Tensor* layers_fill(at::Tensor* tensor, double value) {
  const c10::NoGradGuard no_grad;
  return guarded([&] { return &tensor->fill_(value); });
}

at::Tensor* layers_uniform(at::Tensor* tensor, double from, double to) {
  const c10::NoGradGuard no_grad;
  return guarded([&] { return &tensor->uniform_(from, to); });
}

at::Tensor* layers_normal(at::Tensor* tensor, double mean, double deviation) {
  const c10::NoGradGuard no_grad;
  return guarded([&] { return &tensor->normal_(mean, deviation); });
}

at::Tensor* layers_embedding(const at::Tensor* weight, std::int64_t token) {
  return guarded(
      [&] { return new at::Tensor(at::embedding(*weight, at::scalar_tensor(token, at::kLong))); });
}

at::Tensor* layers_linear(const at::Tensor* weight, const at::Tensor* input) {
  return guarded([&] { return new at::Tensor(at::linear(*input, *weight)); });
}

void* layers_data(const at::Tensor* tensor) { return tensor->data_ptr(); }

std::int64_t layers_elements(const at::Tensor* tensor) { return tensor->numel(); }

void layers_dispose(const at::Tensor* tensor) { delete tensor; }
}
#pragma GCC visibility pop
