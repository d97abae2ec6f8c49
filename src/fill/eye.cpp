#include <algorithm>
#include <cstring>

#include "fill/checks.hpp"
#include "fill/counters.hpp"
#include "fill/dense.hpp"
#include "fill/overlap.hpp"
#include "fill/strided.hpp"
#include "fill/units.hpp"
#include "trimtab/fill/fill.hpp"

namespace trimtab::fills {
namespace {

struct Diagonal {
  std::ptrdiff_t step;
  std::size_t count;
};

Diagonal diagonal_of(const TensorView& matrix) {
  return {
      (matrix.stride(0) + matrix.stride(1)) * static_cast<std::ptrdiff_t>(matrix.element_size()),
      static_cast<std::size_t>(std::min(matrix.shape(0), matrix.shape(1)))};
}

[[gnu::noinline]] bool eye_any(const TensorView& matrix, const Pattern& one) {
  if (!require_writable(matrix, "the tensor")) return false;
  if (matrix.bytes() == 0) return true;
  const auto [step, count] = diagonal_of(matrix);
  const Layout layout = layout_of(matrix, matrix);
  // A layout with no source has dropped the axes that repeat.
  if (layout.count() * layout.run != matrix.bytes()) return refuse_shared();
  if (!require_distinct(layout)) return false;
  count_call(matrix.bytes());
  if (layout.rank == 0 && layout.to == matrix.data() && step > 0) {
    eye_dense(layout.to, layout.run, one, static_cast<std::size_t>(step), count);
  } else {
    set_strided(layout, Pattern());
    set_spaced(matrix.data(), one.period, step, count, one);
  }
  return true;
}

}  // namespace
}  // namespace trimtab::fills

bool trimtab::detail::try_eye(const TensorView& tensor) noexcept {
  if (tensor.rank() != 2) {
    return tensor::refuse("eye needs a matrix, but the tensor's shape is ",
                          tensor::ShapeOf{&tensor});
  }
  if (tensor.dtype().lanes != 1) {
    return tensor::refuse("eye needs one number in each element, but the dtype is ",
                          tensor.dtype());
  }
  fills::Pattern one;
  if (!tensor::encode(1.0, tensor.dtype(), one)) return false;
  if (!fills::is_small_destination(tensor)) return fills::eye_any(tensor, one);
  std::memset(tensor.data(), 0, tensor.bytes());
  const auto [step, count] = fills::diagonal_of(tensor);
  fills::set_spaced(tensor.data(), one.period, step, count, one);
  return true;
}
