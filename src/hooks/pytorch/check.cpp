#include "hooks/pytorch/check.hpp"

#include <atomic>

#include "fill/random/quick_check.hpp"
#include "hooks/pytorch/generator.hpp"
#include "hooks/pytorch/route.hpp"

namespace trimtab::hooks::pytorch {
namespace {

using fill::random::Distribution;
using fill::random::Dtype;

struct NamedDtype {
  std::int32_t scalar_type;
  std::string_view name;
};

// In the order of their enumerations. Saved models hold the numbers, so they never change.
constexpr auto kDtypes =
    std::to_array<NamedDtype>({{6, "float32"}, {7, "float64"}, {15, "bfloat16"}, {5, "float16"}});
constexpr auto kOperations = std::to_array<std::string_view>({"uniform_", "normal_"});

constexpr std::int32_t kDiffers = -1;
constexpr std::int32_t kUnchecked = -2;

struct Verdict {
  std::atomic<std::int32_t> variant = kUnchecked;
};
constinit std::array<std::array<Verdict, kDtypes.size()>, kOperations.size()> verdicts;

/// It stays below the dispatcher, so no mode, tracer or profiler sees the check.
bool run_pytorch(void* context, const fill::random::Fill* fill,
                 fill::random::GeneratorState* state) {
  constexpr std::int32_t kCpu = 0;
  constexpr std::int32_t kNoIndex = -1;
  Tensor* tensor = nullptr;
  if (libtorch.from_blob(fill->data, fill->dimensions, fill->sizes, fill->strides, 0,
                         kDtypes[static_cast<std::size_t>(fill->dtype)].scalar_type, kCpu, kNoIndex,
                         &tensor) != 0) {
    return false;
  }
  auto* generator = static_cast<GeneratorImpl*>(context);
  LockedGenerator(generator).set_state(*state);
  OptionalGenerator argument{generator, true};
  const Treatment before = set_treatment(Treatment::kOriginal);
  (fill->distribution == Distribution::kUniform ? libtorch.uniform : libtorch.normal)(
      tensor, fill->first, fill->second, &argument);
  set_treatment(before);
  const fill::random::GeneratorState after = LockedGenerator(generator).state();
  const std::uint64_t seed = state->seed;
  *state = after;
  state->seed = seed;
  libtorch.delete_tensor(tensor);
  return true;
}

}  // namespace

std::optional<Dtype> dtype_of(std::int32_t scalar_type) {
  for (std::size_t i = 0; i < kDtypes.size(); ++i) {
    if (kDtypes[i].scalar_type == scalar_type) return static_cast<Dtype>(i);
  }
  return std::nullopt;
}

std::optional<std::int32_t> matching_variant(Distribution distribution, Dtype dtype) {
  auto& variant =
      verdicts[static_cast<std::size_t>(distribution)][static_cast<std::size_t>(dtype)].variant;
  // Threads that race here each check with a generator of their own, so a fork finds no lock held.
  if (variant == kUnchecked) {
    GeneratorImpl* generator = make_private_generator();
    variant = generator == nullptr
                  ? kDiffers
                  : fill::random::choose_variant(distribution, dtype, run_pytorch, generator);
  }
  return variant == kDiffers ? std::nullopt : std::optional(variant.load());
}

void list_differences(os::Text& text) {
  std::string_view separator;
  for (std::size_t operation = 0; operation < kOperations.size(); ++operation) {
    for (std::size_t dtype = 0; dtype < kDtypes.size(); ++dtype) {
      if (verdicts[operation][dtype].variant != kDiffers) continue;
      text << separator << kOperations[operation] << " in " << kDtypes[dtype].name;
      separator = ", ";
    }
  }
}

}  // namespace trimtab::hooks::pytorch
