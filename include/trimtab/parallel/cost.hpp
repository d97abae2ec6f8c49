#pragma once

namespace trimtab {

/// What one item of a loop costs. A rough figure is enough. With both at zero, the loop's first
/// piece is timed instead.
struct Cost {
  double bytes = 0;       ///< Read plus written.
  double operations = 0;  ///< Arithmetic on single numbers, counted as if it were not vectorised.
};

}  // namespace trimtab
