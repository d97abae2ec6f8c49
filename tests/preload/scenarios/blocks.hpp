// Blocks with contents that can be checked, and the patterns of use that many scenarios share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "scenario.hpp"

namespace scenario {

/// malloc, for a block that the heap should serve.
char* large(std::size_t size);
/// Private anonymous memory straight from mmap, or null.
char* mapped(std::size_t size, void* hint = nullptr);

/// Each word depends on the seed and on its offset, so pages that swap places are noticed.
void fill(void* block, std::size_t size, std::uint64_t seed);
bool holds(const void* block, std::size_t size, std::uint64_t seed);
bool all_zero(const void* block, std::size_t size);
bool aligned(const void* block, std::size_t alignment);

/// Large blocks of one size, each filled with its own pattern.
class Blocks {
 public:
  Blocks(std::size_t count, std::size_t size);
  Blocks(const Blocks&) = delete;
  Blocks& operator=(const Blocks&) = delete;
  ~Blocks();

  void refill(std::uint64_t seed);
  [[nodiscard]] bool intact() const;
  /// Leaves holes that no larger block fits.
  void free_every_other();
  [[nodiscard]] const std::vector<char*>& addresses() const { return blocks_; }

 private:
  std::vector<char*> blocks_;
  std::size_t size_;
  std::uint64_t seed_ = 0;
};

/// Fills and frees `total` bytes, which leaves them cached.
void use_densely(std::size_t total, int rounds = 1);

/// A seeded mix of the malloc family, on sizes to both sides of the threshold, that checks every
/// block's contents. It keeps some 15 MiB live.
void churn(std::uint64_t seed, int steps);

}  // namespace scenario
