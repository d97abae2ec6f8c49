#pragma once

#include <cstdint>

namespace trimtab {

/// A heap's counters, in bytes except for `allocations`. Later versions add fields at the end only.
struct HeapStats {
  std::uint64_t live = 0;       ///< In blocks that are allocated, with their rounding.
  std::uint64_t peak_live = 0;  ///< Counts small blocks by the whole slabs they are cut from.
  std::uint64_t held = 0;       ///< In pages taken from the system; untouched ones cost no memory.
  std::uint64_t peak_held = 0;
  std::uint64_t allocations = 0;
  std::uint64_t committed = 0;  ///< Taken from the system so far.
  std::uint64_t moved = 0;      ///< Remapped to where they were needed so far.
  std::uint64_t released = 0;   ///< Given back so far.
};

}  // namespace trimtab
