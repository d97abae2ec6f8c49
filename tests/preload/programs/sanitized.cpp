// Built with AddressSanitizer. Given an argument, it writes one byte past a large block.
#include <cstdio>
#include <cstdlib>
#include <vector>

int main(int argc, char** /*argv*/) {
  constexpr std::size_t kSize = std::size_t{4} << 20;
  const std::vector<char> by_new(kSize, 1);
  auto* by_malloc = static_cast<volatile char*>(calloc(kSize, 1));
  by_malloc[kSize - 2 + static_cast<std::size_t>(argc)] = 2;
  printf("sum %d\n", by_new.back() + by_malloc[kSize - 1]);
  free(const_cast<char*>(by_malloc));
}
