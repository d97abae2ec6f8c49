#include "loops.hpp"

#include <array>

namespace bench {
namespace {

/// Four operations a round, each waiting for the one before.
std::uint32_t mix(std::uint32_t value, std::size_t rounds) {
  for (std::size_t round = 0; round < rounds; ++round)
    value = (value ^ value >> 15) * 0x2c1b3c6d + 1;
  return value;
}

std::uint64_t add(Arrays& arrays, std::size_t begin, std::size_t end) {
  for (std::size_t item = begin; item < end; ++item) arrays.out[item] += arrays.in[item];
  return 0;
}

std::uint64_t sum(Arrays& arrays, std::size_t begin, std::size_t end) {
  std::uint64_t total = 0;
  for (std::size_t item = begin; item < end; ++item) total += arrays.in[item];
  return total;
}

std::uint64_t compute(Arrays& arrays, std::size_t begin, std::size_t end) {
  for (std::size_t item = begin; item < end; ++item) arrays.out[item] = mix(arrays.out[item], 4);
  return 0;
}

/// Items grow from no rounds to 400, like the rows of a triangular matrix.
std::uint64_t triangle(Arrays& arrays, std::size_t begin, std::size_t end) {
  for (std::size_t item = begin; item < end; ++item) {
    arrays.out[item] = mix(arrays.out[item], 400 * item / arrays.out.size());
  }
  return 0;
}

/// A sixteenth of the items, side by side, hold nine tenths of the work.
std::uint64_t cluster(Arrays& arrays, std::size_t begin, std::size_t end) {
  for (std::size_t item = begin; item < end; ++item) {
    arrays.out[item] = mix(arrays.out[item], 16 * item / arrays.out.size() == 2 ? 2900 : 20);
  }
  return 0;
}

/// One item in 64, at random, takes 200 times as long as the others.
std::uint64_t spikes(Arrays& arrays, std::size_t begin, std::size_t end) {
  for (std::size_t item = begin; item < end; ++item) {
    arrays.out[item] = mix(arrays.out[item], arrays.in[item] >> 26 == 0 ? 10'000 : 50);
  }
  return 0;
}

constexpr std::array kKernels{
    Kernel{"add", add, {.bytes = 12, .operations = 1}},
    Kernel{"sum", sum, {.bytes = 4, .operations = 1}, /*even=*/true, /*reduces=*/true},
    Kernel{"compute", compute, {.bytes = 8, .operations = 16}},
    Kernel{"triangle", triangle, {.bytes = 8, .operations = 800}, /*even=*/false},
    Kernel{"cluster", cluster, {.bytes = 8, .operations = 800}, /*even=*/false},
    Kernel{"spikes", spikes, {.bytes = 12, .operations = 800}, /*even=*/false},
};

}  // namespace

Arrays::Arrays(std::size_t count) : in(count) {
  for (std::size_t item = 0; item < count; ++item)
    in[item] = mix(static_cast<std::uint32_t>(item), 4);
  out = in;
}

const Kernel* find_kernel(std::string_view name) {
  for (const Kernel& kernel : kKernels) {
    if (kernel.name == name) return &kernel;
  }
  return nullptr;
}

}  // namespace bench
