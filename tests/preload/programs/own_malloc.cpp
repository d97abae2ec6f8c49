// A program with an allocator linked in. Its free stops on a block that it did not hand out.
#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

namespace {

constexpr std::size_t kLarge = std::size_t{1} << 20;
constexpr std::size_t kUnit = 64;

alignas(kUnit) std::array<char, 64 * kLarge> arena;
std::size_t used = 0;
int large_blocks = 0;

std::size_t& size_of(void* block) {
  if (block < arena.data() || block >= arena.data() + used) abort();
  return static_cast<std::size_t*>(block)[-1];
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void* malloc(std::size_t size) noexcept {
  void* block = &arena.at(used + kUnit);
  used += (size / kUnit + 2) * kUnit;
  size_of(block) = size;
  large_blocks += size >= kLarge ? 1 : 0;
  return block;
}

void free(void* block) noexcept {
  if (block != nullptr) size_of(block) = 0;
}

void* calloc(std::size_t count, std::size_t size) noexcept { return malloc(count * size); }

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return alignment <= kUnit ? malloc(size) : nullptr;
}

void* realloc(void* block, std::size_t size) noexcept {
  void* resized = malloc(size);
  if (block != nullptr) memcpy(resized, block, std::min(size, size_of(block)));
  return resized;
}
}
#pragma GCC visibility pop

// Past the first line, each block comes through a function that this program does not define.
int main() {
  free(memset(malloc(kLarge), 'x', kLarge));
  free(reallocarray(nullptr, kLarge, 1));
  operator delete(operator new(kLarge));
  operator delete[](operator new[](kLarge, std::nothrow), kLarge);
  operator delete(operator new(kLarge, std::align_val_t{kUnit}), std::align_val_t{kUnit});
  printf("large_blocks %d\n", large_blocks);
}
