// A loop and a sum on the pool.
#include <cstddef>
#include <cstdio>
#include <exception>
#include <functional>
#include <vector>

#include <trimtab/parallel/parallel.hpp>

int main() try {
  std::vector<double> terms(1'000'000);
  const trimtab::Cost cost{/*bytes=*/sizeof(double), /*operations=*/3};
  trimtab::parallel_for(terms.size(), cost, [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      const auto n = static_cast<double>(i + 1);
      terms[i] = 1 / (n * n);
    }
  });

  // Without a cost, the pool times the loop. The sum has the same bits on any number of threads.
  const auto sum_block = [&](std::size_t begin, std::size_t end) {
    double sum = 0;
    for (std::size_t i = begin; i < end; ++i) sum += terms[i];
    return sum;
  };
  std::printf("sum: %.6f\n", trimtab::parallel_reduce(terms.size(), 0.0, sum_block, std::plus<>()));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
