#include "fill/layout.hpp"

namespace trimtab::fills {
namespace {

bool spans(std::ptrdiff_t step, std::size_t length, std::ptrdiff_t outer_step) {
  std::ptrdiff_t span = 0;
  return !__builtin_mul_overflow(step, length, &span) && span == outer_step;
}

}  // namespace

std::size_t Layout::count() const {
  std::size_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= axes[axis].length;
  return count;
}

void Layout::simplify() {
  int sorted = 0;
  for (int old = 0; old < rank; ++old) {
    Axis axis = axes[old];
    if (axis.length == 1 || (axis.to == 0 && axis.from == 0)) continue;
    if (axis.to < 0) {
      const auto last = static_cast<std::ptrdiff_t>(axis.length - 1);
      to += last * axis.to;
      from += last * axis.from;
      axis = {axis.length, -axis.to, -axis.from};
    }
    int place = sorted++;
    for (; place > 0 && axes[place - 1].to > axis.to; --place) axes[place] = axes[place - 1];
    axes[place] = axis;
  }

  rank = 0;
  for (int old = 0; old < sorted; ++old) {
    const Axis axis = axes[old];
    if (rank == 0 && spans(1, run, axis.to) && axis.from == axis.to) {
      run *= axis.length;
    } else if (rank > 0 && spans(axes[rank - 1].to, axes[rank - 1].length, axis.to) &&
               spans(axes[rank - 1].from, axes[rank - 1].length, axis.from)) {
      axes[rank - 1].length *= axis.length;
    } else {
      axes[rank++] = axis;
    }
  }
}

Layout layout_of(const TensorView& destination, const TensorView& source) {
  Layout layout;
  layout.to = destination.data();
  layout.from = source.data();
  layout.run = destination.element_size();
  layout.rank = destination.rank();
  const auto size = static_cast<std::ptrdiff_t>(layout.run);
  for (int back = 1; back <= layout.rank; ++back) {
    const int axis = destination.rank() - back;
    layout.axes[back - 1] = {
        .length = static_cast<std::size_t>(destination.shape(axis)),
        .to = destination.stride(axis) * size,
        .from = back <= source.rank() ? source.stride(source.rank() - back) * size : 0};
  }
  layout.simplify();
  return layout;
}

}  // namespace trimtab::fills
