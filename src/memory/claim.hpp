#pragma once

#include <cstdint>

#include "memory/page_stock.hpp"
#include "memory/placement.hpp"
#include "memory/run_table.hpp"

namespace trimtab::memory {

/// What to expect of a block, which decides what goes behind its vacant pages.
enum class Use : std::uint8_t {
  kDense,   ///< Idle pages, then fresh ones.
  kZeroed,  ///< The same, but the fresh ones may well stay untouched.
  kSparse,  ///< Fresh pages only. Idle ones would be tied up for nothing, so they go back.
};

/// Turns a window into one taken, backed run. On failure it returns null, and the window is free
/// again with whatever pages had reached it.
Run* claim(RunTable& runs, PageStock& stock, const Window& window, Use use);

}  // namespace trimtab::memory
