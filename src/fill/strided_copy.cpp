#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "fill/dense.hpp"
#include "fill/strided.hpp"
#include "fill/transpose.hpp"
#include "fill/units.hpp"
#include "parallel/pool.hpp"

namespace trimtab::fills {
namespace {

// A tile is half of the smallest first-level cache in use.
constexpr std::size_t kTileBytes = 16 * kKiB;

// Longer runs use most of each line that they touch, in any order.
constexpr std::size_t kLongestTiledRun = 64;

// Here and below, `Size` is `run` as a constant, or 0.
template <std::size_t Size>
[[gnu::always_inline]] inline void copy_spaced(std::byte* __restrict to,
                                               const std::byte* __restrict from, std::size_t run,
                                               Axis axis) {
#pragma GCC unroll 4
  for (std::ptrdiff_t index = 0; index < static_cast<std::ptrdiff_t>(axis.length); ++index) {
    std::memcpy(to + index * axis.to, from + index * axis.from, Size != 0 ? Size : run);
  }
}

template <std::size_t Size>
void copy_row(std::byte* to, const std::byte* from, std::size_t run, Axis axis) {
  // With constant steps, the compiler vectorises a broadcast and a reversal.
  constexpr auto kStep = static_cast<std::ptrdiff_t>(Size);
  if (Size != 0 && axis.to == kStep) {
    if (axis.from == 0) return copy_spaced<Size>(to, from, run, {axis.length, kStep, 0});
    if (axis.from == -kStep) return copy_spaced<Size>(to, from, run, {axis.length, kStep, -kStep});
  }
  copy_spaced<Size>(to, from, run, axis);
}

template <std::size_t Size>
void copy_rows(const Layout& layout) {
  const Axis row = layout.axes[0];
  const parallel::Cost cost{.bytes = traffic(layout.run, row.to) + traffic(layout.run, row.from),
                            .operations = 1};
  parallel::for_ranges(layout.count(), cost, [&](std::size_t begin, std::size_t end) {
    for_rows(layout, begin, end, [&](std::byte* to, const std::byte* from, std::size_t length) {
      copy_row<Size>(to, from, layout.run, {length, row.to, row.from});
    });
  });
}

// The destination is densest along `across`, and the source along `down`.
template <std::size_t Size>
void copy_rectangle(std::byte* to, const std::byte* from, std::size_t run, Axis across, Axis down) {
  if (across.length == 0) return;
  if (across.length < down.length / 4) std::swap(across, down);
  for (std::ptrdiff_t row = 0; row < static_cast<std::ptrdiff_t>(down.length); ++row) {
    copy_spaced<Size>(to + row * down.to, from + row * down.from, run, across);
  }
}

template <std::size_t Size>
void transpose_tile(std::byte* to, const std::byte* from, Axis across, Axis down) {
  constexpr auto kSide = static_cast<std::ptrdiff_t>(sizeof(Row) / Size);
  const auto width = static_cast<std::ptrdiff_t>(across.length) / kSide * kSide;
  const auto height = static_cast<std::ptrdiff_t>(down.length) / kSide * kSide;
  const auto at = [&](std::ptrdiff_t column, std::ptrdiff_t row) {
    return std::pair(to + column * across.to + row * down.to,
                     from + column * across.from + row * down.from);
  };
  for (std::ptrdiff_t row = 0; row < height; row += kSide) {
    for (std::ptrdiff_t column = 0; column < width; column += kSide) {
      const auto [square_to, square_from] = at(column, row);
      transpose_square<Size>(square_to, down.to, square_from, across.from);
    }
  }
  if (const std::size_t rest = across.length - width; rest != 0) {
    const auto [rest_to, rest_from] = at(width, 0);
    copy_rectangle<Size>(rest_to, rest_from, Size, {rest, across.to, across.from}, down);
  }
  if (const std::size_t rest = down.length - height; rest != 0) {
    const auto [rest_to, rest_from] = at(0, height);
    across.length = static_cast<std::size_t>(width);
    copy_rectangle<Size>(rest_to, rest_from, Size, across, {rest, down.to, down.from});
  }
}

template <std::size_t Size>
void copy_tile(std::byte* to, const std::byte* from, std::size_t run, Axis across, Axis down) {
  // Rows that lie a power of two apart evict each other, so each is read once, into a buffer.
  alignas(64) std::array<std::byte, kTileBytes> buffer;
  const std::size_t row_bytes = down.length * run;
  if (down.from == static_cast<std::ptrdiff_t>(run) && row_bytes >= 64 &&
      std::abs(across.from) >= 1024) {
    const Axis rows{across.length, static_cast<std::ptrdiff_t>(row_bytes), across.from};
    copy_spaced<0>(buffer.data(), from, row_bytes, rows);
    from = buffer.data();
    across.from = rows.to;
  }
  if constexpr (Size != 0 && Size <= 8) {
    if (across.to == Size && down.from == Size) return transpose_tile<Size>(to, from, across, down);
  }
  copy_rectangle<Size>(to, from, run, across, down);
}

// Tiles span the layout's first two axes.
template <std::size_t Size>
void copy_tiles(Layout& layout) {
  const std::size_t run = layout.run;
  const Axis across = layout.axes[0];
  const Axis down = layout.axes[1];
  // Nearly square, unless one axis is short: then the other takes up the room.
  const std::size_t area = std::bit_floor(kTileBytes / run);
  const std::size_t side = std::size_t{1} << std::bit_width(area / 2) / 2;
  const std::size_t width =
      std::min(across.length, area / std::bit_ceil(std::min(side, down.length)));
  const std::size_t height = std::min(down.length, area / std::bit_ceil(width));
  const auto in_tiles = [](Axis axis, std::size_t size) {
    const auto factor = static_cast<std::ptrdiff_t>(size < axis.length ? size : 0);
    return Axis{(axis.length + size - 1) / size, axis.to * factor, axis.from * factor};
  };
  layout.axes[0] = in_tiles(across, width);
  layout.axes[1] = in_tiles(down, height);

  const auto runs = static_cast<double>(width * height);
  const parallel::Cost cost{.bytes = runs * (traffic(run, across.to) + traffic(run, down.from)),
                            .operations = runs};
  parallel::for_ranges(layout.count(), cost, [&](std::size_t begin, std::size_t end) {
    for (Cursor tile(layout, begin); begin < end; ++begin, tile.step(0)) {
      copy_tile<Size>(
          tile.to(), tile.from(), run,
          {std::min(width, across.length - tile.index(0) * width), across.to, across.from},
          {std::min(height, down.length - tile.index(1) * height), down.to, down.from});
    }
  });
}

// The axis along which the source's runs lie closest together, not counting a broadcast.
int densest_in_source(const Layout& layout) {
  int best = 0;
  for (int axis = 1; axis < layout.rank; ++axis) {
    const std::ptrdiff_t step = std::abs(layout.axes[axis].from);
    if (step != 0 && step < std::abs(layout.axes[best].from)) best = axis;
  }
  return best;
}

}  // namespace

void copy_strided(Layout layout) {
  if (layout.rank == 0) return copy_dense(layout.to, layout.from, layout.run);
  if (layout.run >= kLongRun) {
    Cursor cursor(layout, 0);
    for (std::size_t left = layout.count(); left > 0; --left, cursor.step(0)) {
      copy_dense(cursor.to(), cursor.from(), layout.run);
    }
    return;
  }
  const int down = layout.run <= kLongestTiledRun ? densest_in_source(layout) : 0;
  if (down > 1) std::rotate(&layout.axes[1], &layout.axes[down], &layout.axes[down] + 1);
  with_unit(layout.run,
            [&](auto unit) { down == 0 ? copy_rows<unit>(layout) : copy_tiles<unit>(layout); });
}

}  // namespace trimtab::fills
