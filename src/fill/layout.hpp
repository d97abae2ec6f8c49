// Strided tensors, reduced to as few loops as will visit them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "trimtab/tensor/view.hpp"

namespace trimtab::fills {

/// One loop. Its steps through the destination and the source are in bytes.
struct Axis {
  std::size_t length;
  std::ptrdiff_t to;
  std::ptrdiff_t from;
};

/// Runs of bytes that are contiguous on both sides, and the loops over them, innermost first.
struct Layout {
  std::byte* to;
  const std::byte* from;
  std::size_t run;
  int rank;
  std::array<Axis, TensorView::kMaxRank> axes;

  /// How many runs there are.
  [[nodiscard]] std::size_t count() const;

  /// Makes the destination's steps ascend from 0 or more, drops loops that only repeat a write,
  /// and joins the loops that can be joined.
  void simplify();
};

/// A simplified layout. `source` must broadcast to `destination`, which must not be empty. For work
/// with no source, pass the destination twice.
Layout layout_of(const TensorView& destination, const TensorView& source);

/// A place in a layout's loops, of which there must be at least one.
class Cursor {
 public:
  Cursor(const Layout& layout, std::size_t position) : layout_(layout) {
    for (int axis = 0; axis < layout.rank; ++axis) {
      move(axis, static_cast<std::ptrdiff_t>(position % layout.axes[axis].length), 0);
      position /= layout.axes[axis].length;
    }
  }

  [[nodiscard]] std::byte* to() const { return layout_.to + to_; }
  [[nodiscard]] const std::byte* from() const { return layout_.from + from_; }
  [[nodiscard]] std::size_t index(int axis) const { return static_cast<std::size_t>(index_[axis]); }

  /// Takes one step along `axis`, and carries outwards. After the last place comes the first.
  void step(int axis) {
    for (; axis < layout_.rank; ++axis) {
      const bool wraps = index(axis) + 1 == layout_.axes[axis].length;
      move(axis, wraps ? 0 : index_[axis] + 1, index_[axis]);
      if (!wraps) return;
    }
  }

  void next_row() {
    move(0, 0, index_[0]);
    step(1);
  }

 private:
  void move(int axis, std::ptrdiff_t index, std::ptrdiff_t old_index) {
    to_ += (index - old_index) * layout_.axes[axis].to;
    from_ += (index - old_index) * layout_.axes[axis].from;
    index_[axis] = index;
  }

  const Layout& layout_;
  std::ptrdiff_t to_ = 0;
  std::ptrdiff_t from_ = 0;
  std::array<std::ptrdiff_t, TensorView::kMaxRank> index_;
};

/// Calls `visit(to, from, count)` on stretches of the innermost loop, for the runs [begin, end).
template <class Visit>
void for_rows(const Layout& layout, std::size_t begin, std::size_t end, Visit visit) {
  for (Cursor cursor(layout, begin); begin < end; cursor.next_row()) {
    const std::size_t count = std::min(layout.axes[0].length - cursor.index(0), end - begin);
    visit(cursor.to(), cursor.from(), count);
    begin += count;
  }
}

}  // namespace trimtab::fills
