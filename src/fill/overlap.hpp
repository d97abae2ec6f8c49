// Destinations whose elements share memory, as those of a sliding window do.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "fill/layout.hpp"

namespace trimtab::fills {

struct Free {
  void operator()(void* block) const { std::free(block); }
};
using Scratch = std::unique_ptr<std::byte[], Free>;

/// Null on failure, and `last_failure` then says that it was wanted for `purpose`.
Scratch allocate_scratch(std::size_t size, const char* purpose);

/// Returns false, and makes `last_failure` say that the destination's elements overlap.
bool refuse_shared();

/// A quick proof that no two runs of the destination overlap. It can fail for a layout with none.
bool is_nested(const Layout& layout);

/// Exact. False if two runs of the destination overlap, and `last_failure` then says so.
bool require_distinct(const Layout& layout);

}  // namespace trimtab::fills
