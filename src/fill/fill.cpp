#include "trimtab/fill/fill.hpp"

#include "fill/checks.hpp"
#include "fill/counters.hpp"
#include "fill/dense.hpp"
#include "fill/small.hpp"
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

template <class T>
[[gnu::noinline]] bool fill_slowly(const TensorView& tensor, T value) {
  return detail::try_fill_any(tensor, value);
}

template <class T>
bool fill_with(const TensorView& tensor, T value) {
  const auto otherwise = [&] { return fill_slowly(tensor, value); };
  return is_small_destination(tensor) ? fill_small(tensor, value, otherwise) : otherwise();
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

bool detail::try_fill_any(const TensorView& tensor, const Scalar& value) noexcept {
  fills::Pattern pattern;
  if (!tensor::encode(value, tensor.dtype(), pattern)) return false;
  if (!fills::is_small_destination(tensor)) return fills::set_any(tensor, pattern);
  fills::set_plain(tensor.data(), tensor.bytes(), pattern);
  return true;
}

bool detail::try_fill_real(const TensorView& tensor, double value) noexcept {
  return fills::fill_with(tensor, value);
}

bool detail::try_fill_signed(const TensorView& tensor, std::int64_t value) noexcept {
  return fills::fill_with(tensor, value);
}

}  // namespace trimtab
