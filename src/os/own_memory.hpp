#pragma once

#include <cstddef>
#include <span>

#include "os/units.hpp"

namespace trimtab::os {

inline constexpr std::size_t kMostRangesRead = 8;

/// Copies ranges of this process's memory, end to end, through the kernel. That fails cleanly where
/// reading them would crash. It keeps errno.
[[nodiscard]] bool read_own_memory(std::span<const Range> ranges, void* to);

}  // namespace trimtab::os
