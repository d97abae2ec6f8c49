#include "trimtab/fill/fill.hpp"

#include "fill/checks.hpp"
#include "fill/counters.hpp"
#include "fill/dense.hpp"
#include "fill/strided.hpp"

namespace trimtab::fills {
namespace {

[[gnu::noinline]] bool set_any(const TensorView& tensor, const Pattern& pattern) {
  if (!require_writable(tensor, "the tensor")) return false;
  if (tensor.bytes() == 0) return true;
  count_call(tensor.bytes());
  if (tensor.contiguous()) {
    set_dense(tensor.data(), tensor.bytes(), pattern);
  } else {
    set_strided(layout_of(tensor, tensor), pattern);
  }
  return true;
}

}  // namespace
}  // namespace trimtab::fills

namespace trimtab {

bool detail::try_zero(const TensorView& tensor) noexcept {
  static constexpr fills::Pattern kZeros;
  if (!fills::is_small_destination(tensor)) return fills::set_any(tensor, kZeros);
  std::memset(tensor.data(), 0, tensor.bytes());
  return true;
}

bool detail::try_fill(const TensorView& tensor, const Scalar& value) noexcept {
  fills::Pattern pattern;
  if (!tensor::encode(value, tensor.dtype(), pattern)) return false;
  if (!fills::is_small_destination(tensor)) return fills::set_any(tensor, pattern);
  fills::set_plain(tensor.data(), tensor.bytes(), pattern);
  return true;
}

}  // namespace trimtab
