// Fills on a program's own memory.
#include <cstdio>
#include <exception>
#include <stdexcept>

#include <trimtab/fill/fill.hpp>

int main() try {
  float data[16] = {};
  const trimtab::TensorView matrix(data, {4, 4});
  const trimtab::TensorView column(data + 3, {4}, {4});
  trimtab::eye(matrix);
  trimtab::fill(column, 7);
  trimtab::copy({data + 12, {4}}, column);  // The two overlap.
  for (const float* row = data; row != data + 16; row += 4) {
    std::printf("%g %g %g %g\n", row[0], row[1], row[2], row[3]);
  }

  try {
    trimtab::fill(matrix, 1e39);
  } catch (const std::invalid_argument& error) {
    std::printf("refused: %s\n", error.what());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
