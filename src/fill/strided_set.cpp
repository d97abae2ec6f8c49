#include "fill/dense.hpp"
#include "fill/overlap.hpp"
#include "fill/strided.hpp"
#include "fill/units.hpp"
#include "parallel/pool.hpp"

namespace trimtab::fills {

void set_strided(const Layout& layout, const Pattern& pattern) {
  if (layout.rank == 0) return set_dense(layout.to, layout.run, pattern);
  const std::size_t count = layout.count();
  if (layout.run >= kLongRun) {
    Cursor cursor(layout, 0);
    for (std::size_t left = count; left > 0; --left, cursor.step(0)) {
      set_dense(cursor.to(), layout.run, pattern);
    }
    return;
  }

  const std::size_t run = layout.run;
  const std::ptrdiff_t step = layout.axes[0].to;
  const auto set_runs = [&](std::size_t begin, std::size_t end) {
    for_rows(layout, begin, end, [&](std::byte* to, const std::byte*, std::size_t length) {
      set_spaced(to, run, step, length, pattern);
    });
  };
  // Two threads must not write one place, even with one value.
  if (!is_nested(layout)) return set_runs(0, count);
  parallel::for_ranges(count, {.bytes = traffic(run, step), .operations = 1}, set_runs);
}

}  // namespace trimtab::fills
