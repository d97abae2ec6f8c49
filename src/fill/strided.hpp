// Work on any layout, on as many threads as pay.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>

#include "fill/layout.hpp"
#include "fill/stores.hpp"
#include "os/units.hpp"

namespace trimtab::fills {

/// Runs this long are worth every thread, so they are shared out one after another.
inline constexpr std::size_t kLongRun = 8 * kMiB;

/// What visiting one run moves to or from memory: the gaps too, up to a line.
inline double traffic(std::size_t run, std::ptrdiff_t step) {
  return static_cast<double>(
      std::max(run, std::min(static_cast<std::size_t>(std::abs(step)), kLine)));
}

/// The destination's runs may overlap.
void set_strided(const Layout& layout, const Pattern& pattern);

/// No run of the destination may overlap another, or the source.
void copy_strided(Layout layout);

}  // namespace trimtab::fills
