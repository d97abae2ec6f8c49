#include <algorithm>
#include <cstddef>

#include "fill/checks.hpp"
#include "fill/counters.hpp"
#include "fill/dense.hpp"
#include "fill/overlap.hpp"
#include "fill/small.hpp"
#include "fill/strided.hpp"
#include "fill/units.hpp"
#include "trimtab/fill/fill.hpp"

namespace trimtab::fills {
namespace {

bool encode_one(const TensorView& matrix, Pattern& one) {
  if (matrix.rank() != 2) {
    return tensor::refuse("eye needs a matrix, but the tensor's shape is ",
                          tensor::ShapeOf{&matrix});
  }
  if (matrix.dtype().lanes != 1) {
    return tensor::refuse("eye needs one number in each element, but the dtype is ",
                          matrix.dtype());
  }
  return tensor::encode(1.0, matrix.dtype(), one);
}

[[gnu::noinline]] bool eye_any(const TensorView& matrix) {
  Pattern one;
  if (!encode_one(matrix, one)) return false;
  if (!require_writable(matrix, "the tensor")) return false;
  if (matrix.bytes() == 0) return true;
  const std::ptrdiff_t step =
      (matrix.stride(0) + matrix.stride(1)) * static_cast<std::ptrdiff_t>(matrix.element_size());
  const auto count = static_cast<std::size_t>(std::min(matrix.shape(0), matrix.shape(1)));
  if (matrix.contiguous() && step > 0) {
    count_call(matrix.bytes());
    eye_dense(matrix.data(), matrix.bytes(), one, static_cast<std::size_t>(step), count);
    return true;
  }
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
  if (fills::is_small_destination(tensor) && fills::eye_small(tensor)) return true;
  return fills::eye_any(tensor);
}
