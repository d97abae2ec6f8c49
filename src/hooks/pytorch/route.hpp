// Decides what becomes of one large fill.
#pragma once

#include "hooks/pytorch/interface.hpp"
#include "hooks/pytorch/libtorch.hpp"

namespace trimtab::hooks::pytorch {

/// In elements. Taking a fill costs about 3 µs, mostly to copy the generator's state out and in,
/// which PyTorch's kernels take for some 500 elements. The rest is margin.
inline constexpr std::int64_t kLargeFill = 4096;

/// False if nothing was done, and PyTorch's kernel must run.
bool take_fill(fill::random::Distribution distribution, Tensor* tensor, double first, double second,
               const OptionalGenerator& generator);

/// Makes `Treatment::kUsual` mean `kRun`.
void route_on_all_threads();

Treatment set_treatment(Treatment treatment);
Note* set_note(Note* note);
void count_dropped();

}  // namespace trimtab::hooks::pytorch
