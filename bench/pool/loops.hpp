// The loops' bodies. They are compiled apart, so that every contender runs the same machine code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "trimtab/parallel/cost.hpp"

namespace bench {

struct Arrays {
  explicit Arrays(std::size_t count);

  std::vector<std::uint32_t> in;
  std::vector<std::uint32_t> out;
};

struct Kernel {
  std::string_view name;
  /// Returns its part of the sum, if the loop is a reduction.
  std::uint64_t (*run)(Arrays& arrays, std::size_t begin, std::size_t end);
  trimtab::Cost cost;  ///< Of an average item.
  bool even = true;
  bool reduces = false;
};

/// Null if there is none of that name.
const Kernel* find_kernel(std::string_view name);

}  // namespace bench
