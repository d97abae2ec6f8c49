// Work on one range of memory, on as many threads as pay and by the fastest method.
#pragma once

#include <cstddef>

#include "fill/stores.hpp"

namespace trimtab::fills {

void set_dense(std::byte* to, std::size_t size, const Pattern& pattern);

/// The ranges must not overlap.
void copy_dense(std::byte* to, const std::byte* from, std::size_t size);

/// Zeros, but for `count` ones that lie `step` bytes apart. An element is one period of `one`.
void eye_dense(std::byte* to, std::size_t size, const Pattern& one, std::size_t step,
               std::size_t count);

}  // namespace trimtab::fills
