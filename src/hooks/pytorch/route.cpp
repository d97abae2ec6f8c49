#include "hooks/pytorch/route.hpp"

#include <atomic>
#include <utility>

#include "fill/random/counters.hpp"
#include "fill/random/fill.hpp"
#include "hooks/pytorch/check.hpp"
#include "hooks/pytorch/generator.hpp"

namespace trimtab::hooks::pytorch {
namespace {

using fill::random::Counter;
using fill::random::Distribution;
using fill::random::Fill;

constinit std::atomic<bool> on_all_threads = false;
constinit thread_local Treatment this_treatment = Treatment::kUsual;
constinit thread_local Note* this_note = nullptr;

/// Nothing for a fill that PyTorch must judge, or would compute differently.
std::optional<Fill> describe(Distribution distribution, Tensor* tensor, double first,
                             double second) {
  Fill fill{};
  std::int32_t scalar_type = 0;
  std::int64_t dimensions = 0;
  std::int64_t storage_size = 0;
  if (libtorch.dtype(tensor, &scalar_type) != 0 || libtorch.dimensions(tensor, &dimensions) != 0 ||
      libtorch.sizes(tensor, &fill.sizes) != 0 || libtorch.strides(tensor, &fill.strides) != 0 ||
      libtorch.storage_size(tensor, &storage_size) != 0 || storage_size == 0 ||
      libtorch.data(tensor, &fill.data) != 0 || fill.data == nullptr) {
    return std::nullopt;
  }
  const auto dtype = dtype_of(scalar_type);
  if (!dtype) return std::nullopt;
  const auto variant = matching_variant(distribution, *dtype);
  if (!variant) return std::nullopt;
  fill.dimensions = static_cast<std::int32_t>(dimensions);
  fill.dtype = *dtype;
  fill.distribution = distribution;
  fill.variant = *variant;
  fill.first = first;
  fill.second = second;
  return fill;
}

/// False if the engine refuses the fill.
bool carry_out(const Fill& fill, fill::random::GeneratorState& state) {
  Note* note = this_note;
  Counter outcome = Counter::kRun;
  if (this_treatment == Treatment::kSkip) {
    outcome = Counter::kSkipped;
  } else if (note != nullptr && !note->taken && note->data == fill.data) {
    outcome = Counter::kDeferred;
    note->state = state;
  }
  const char* refusal = outcome == Counter::kRun ? run(fill, state) : skip(fill, state);
  if (refusal != nullptr) return false;
  if (outcome == Counter::kDeferred) note->taken = true;
  count(outcome, 1);
  return true;
}

/// The lock is held from start to end, as by PyTorch's kernels.
bool draw(const Fill& fill, GeneratorImpl* generator) {
  LockedGenerator locked(generator);
  fill::random::GeneratorState state = locked.state();
  if (!carry_out(fill, state)) return false;
  locked.set_state(state);
  return true;
}

}  // namespace

bool take_fill(Distribution distribution, Tensor* tensor, double first, double second,
               const OptionalGenerator& generator) {
  if (this_treatment == Treatment::kOriginal) return false;
  if (this_treatment == Treatment::kUsual && !on_all_threads) return false;
  GeneratorImpl* source = cpu_generator(generator);
  const std::optional<Fill> fill = describe(distribution, tensor, first, second);
  if (source != nullptr && fill && draw(*fill, source)) return true;
  count(Counter::kDeclined, 1);
  return false;
}

void route_on_all_threads() { on_all_threads = true; }

Treatment set_treatment(Treatment treatment) { return std::exchange(this_treatment, treatment); }

Note* set_note(Note* note) { return std::exchange(this_note, note); }

void count_dropped() { count(Counter::kDropped, 1); }

}  // namespace trimtab::hooks::pytorch
