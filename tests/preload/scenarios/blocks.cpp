#include "blocks.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <random>

namespace scenario {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);

std::uint64_t pattern(std::uint64_t seed, std::size_t offset) {
  return (seed + 1) * 0x9E3779B97F4A7C15 + offset;
}

struct Slot {
  void* block = nullptr;
  std::size_t size = 0;
  std::uint64_t seed = 0;
};

/// From 16 bytes to 8 MiB, with most near the threshold or above it.
std::size_t any_size(std::mt19937_64& random) {
  const std::size_t base = std::size_t{1}
                           << (random() % 4 == 0 ? 4 + random() % 11 : 15 + random() % 8);
  return base + random() % base;
}

void* any_block(std::mt19937_64& random, std::size_t size) {
  const std::size_t alignment = std::size_t{16} << (random() % 19);
  void* block = nullptr;
  switch (random() % 3) {
    case 0:
      block = malloc(size);
      break;
    case 1:
      block = calloc(1, size);
      CHECK(block != nullptr);
      CHECK(all_zero(block, size));
      break;
    default:
      CHECK(posix_memalign(&block, alignment, size) == 0);
      CHECK(aligned(block, alignment));
  }
  CHECK(block != nullptr);
  return size >= kLarge ? owed(block) : block;
}

}  // namespace

char* large(std::size_t size) { return owed(malloc(size)); }

char* mapped(std::size_t size, void* hint) {
  void* range = mmap(hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return range == MAP_FAILED ? nullptr : static_cast<char*>(range);
}

void fill(void* block, std::size_t size, std::uint64_t seed) {
  auto* words = static_cast<std::uint64_t*>(block);
  const std::size_t count = size / kWord;
  for (std::size_t i = 0; i < count; ++i) words[i] = pattern(seed, i);
  const std::uint64_t last = pattern(seed, count);
  std::memcpy(words + count, &last, size % kWord);
}

bool holds(const void* block, std::size_t size, std::uint64_t seed) {
  const auto* words = static_cast<const std::uint64_t*>(block);
  const std::size_t count = size / kWord;
  std::uint64_t difference = 0;
  for (std::size_t i = 0; i < count; ++i) difference |= words[i] ^ pattern(seed, i);
  const std::uint64_t last = pattern(seed, count);
  return difference == 0 && std::memcmp(words + count, &last, size % kWord) == 0;
}

bool all_zero(const void* block, std::size_t size) {
  const auto* bytes = static_cast<const char*>(block);
  return bytes[0] == 0 && std::memcmp(bytes, bytes + 1, size - 1) == 0;
}

bool aligned(const void* block, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(block) % alignment == 0;
}

Blocks::Blocks(std::size_t count, std::size_t size) : blocks_(count), size_(size) {
  for (std::size_t i = 0; i < count; ++i) {
    blocks_[i] = large(size);
    fill(blocks_[i], size, i);
  }
}

Blocks::~Blocks() {
  for (char* block : blocks_) free(block);
}

void Blocks::refill(std::uint64_t seed) {
  seed_ = seed;
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    if (blocks_[i] != nullptr) fill(blocks_[i], size_, seed + i);
  }
}

bool Blocks::intact() const {
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    if (blocks_[i] != nullptr && !holds(blocks_[i], size_, seed_ + i)) return false;
  }
  return true;
}

void Blocks::free_every_other() {
  for (std::size_t i = 0; i < blocks_.size(); i += 2) {
    free(blocks_[i]);
    blocks_[i] = nullptr;
  }
}

void use_densely(std::size_t total, int rounds) {
  for (int round = 0; round < rounds; ++round) const Blocks blocks(total / (8 * kMiB), 8 * kMiB);
}

void churn(std::uint64_t seed, int steps) {
  std::mt19937_64 random(seed);
  std::array<Slot, 16> slots{};
  for (int step = 0; step < steps; ++step) {
    Slot& slot = slots[random() % slots.size()];
    const std::size_t size = any_size(random);
    if (slot.block != nullptr && random() % 2 == 0) {
      const std::size_t kept = std::min(size, slot.size);
      void* resized = realloc(slot.block, size);
      CHECK(resized != nullptr && holds(resized, kept, slot.seed));
      slot.block = resized;
    } else {
      CHECK(slot.block == nullptr || holds(slot.block, slot.size, slot.seed));
      free(slot.block);
      slot.block = any_block(random, size);
    }
    CHECK(malloc_usable_size(slot.block) >= size);
    slot.size = size;
    slot.seed = random();
    fill(slot.block, size, slot.seed);
    if (random() % 200 == 0) malloc_trim(0);
  }
  for (const Slot& slot : slots) {
    CHECK(slot.block == nullptr || holds(slot.block, slot.size, slot.seed));
    free(slot.block);
  }
}

}  // namespace scenario
