// A heap with a limit, under standard containers.
#include <cstddef>
#include <exception>
#include <iostream>
#include <vector>

#include <trimtab/memory/heap.hpp>

constexpr std::size_t kMiB = std::size_t{1} << 20;

int main() try {
  trimtab::HeapOptions options;
  options.limit = 64 * kMiB;
  trimtab::Heap heap(options);

  std::pmr::vector<float> weights(32 * kMiB / sizeof(float), 1.0F, &heap);
  try {
    weights.resize(128 * kMiB / sizeof(float));
  } catch (const trimtab::OutOfMemory& error) {
    std::cout << "refused: " << error.what() << '\n';
  }
  std::cout << "live: " << heap.stats().live / kMiB << " MiB\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
