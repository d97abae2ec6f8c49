// The cost of an allocate and free pair, through trimtab::Heap ("heap/...") and through whichever
// malloc is loaded ("malloc/..."). Both are calls into a shared library. No block is touched.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <random>
#include <string>
#include <vector>

#include "trimtab/memory/heap.hpp"

namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;

struct Sizes {
  std::size_t smallest;
  std::size_t largest;
};

class ThroughHeap {
 public:
  static constexpr const char* kName = "heap";
  void* allocate(std::size_t size) { return heap_.allocate(size); }
  void deallocate(void* block) { heap_.deallocate(block); }

 private:
  // All threads and benchmarks share one heap, as they share one malloc.
  static trimtab::Heap& shared() {
    static trimtab::Heap heap;
    return heap;
  }

  trimtab::Heap& heap_ = shared();
};

struct ThroughMalloc {
  static constexpr const char* kName = "malloc";
  static void* allocate(std::size_t size) {
    void* block = std::malloc(size);
    if (block == nullptr) throw std::bad_alloc();
    return block;
  }
  static void deallocate(void* block) { std::free(block); }
};

/// Times the loop itself, because Google Benchmark's versions differ on what time means for
/// threads.
template <class Pair>
void time_pairs(benchmark::State& state, Pair pair) {
  auto iteration = state.begin();
  const auto end = state.end();  // Waits for the other threads, as does leaving the loop.
  const auto start = std::chrono::steady_clock::now();
  for (; iteration != end; ++iteration) pair();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  state.counters["seconds_per_pair"] = {elapsed.count() / static_cast<double>(state.iterations()),
                                        benchmark::Counter::kAvgThreads};
}

/// Spread evenly on a logarithmic scale, and too many for a branch predictor to learn.
std::vector<std::size_t> draw_sizes(Sizes sizes, std::size_t count, std::mt19937& random) {
  std::uniform_real_distribution<double> exponent(std::log2(sizes.smallest),
                                                  std::log2(sizes.largest));
  std::vector<std::size_t> drawn(count);
  for (auto& size : drawn) size = static_cast<std::size_t>(std::exp2(exponent(random)));
  return drawn;
}

template <class Allocator>
void same_size(benchmark::State& state, std::size_t size) {
  Allocator allocator;
  time_pairs(state, [&] {
    void* block = allocator.allocate(size);
    benchmark::DoNotOptimize(block);
    allocator.deallocate(block);
  });
}

/// Keeps `live` blocks, and again and again replaces a random one of `active` among them.
template <class Allocator>
void replace_blocks(benchmark::State& state, Sizes sizes, std::size_t live, std::size_t active) {
  constexpr std::size_t kScheduleLength = 1 << 16;
  constexpr std::size_t kBlocksPerHole = 8;
  Allocator allocator;
  std::mt19937 random(static_cast<unsigned>(state.thread_index()));

  // Holes between the live blocks give the allocator as many free ones to search, in proportion.
  std::vector<void*> blocks;
  for (const auto size : draw_sizes(sizes, live + live / kBlocksPerHole, random)) {
    blocks.push_back(allocator.allocate(size));
  }
  std::shuffle(blocks.begin(), blocks.end(), random);
  for (; blocks.size() > live; blocks.pop_back()) allocator.deallocate(blocks.back());

  const auto schedule = draw_sizes(sizes, kScheduleLength, random);
  std::size_t turn = 0;
  std::uint32_t dice = 1;
  const auto replace_one = [&] {
    dice = dice * 1664525 + 1013904223;  // A library's generator costs more than a small pair.
    void*& block = blocks[(std::uint64_t{dice} * active) >> 32];
    allocator.deallocate(block);
    block = allocator.allocate(schedule[turn++ % kScheduleLength]);
  };
  constexpr std::size_t kWarmUpPairs = 1000;
  for (std::size_t pair = 0; pair < kWarmUpPairs; ++pair) replace_one();
  time_pairs(state, replace_one);
  for (void* block : blocks) allocator.deallocate(block);
}

template <class Allocator, class Function, class... Arguments>
auto* add(const std::string& name, Function function, Arguments... arguments) {
  const auto full_name = std::string(Allocator::kName) + "/" + name;
  return benchmark::RegisterBenchmark(full_name.c_str(), function, arguments...)->UseRealTime();
}

template <class Allocator>
void add_pairs() {
  constexpr std::array<std::size_t, 9> kSameSizes{16,       64,        256,       kKiB,      kMiB,
                                                  4 * kMiB, 16 * kMiB, 64 * kMiB, 256 * kMiB};
  for (const auto size : kSameSizes) {
    add<Allocator>("same/" + std::to_string(size), same_size<Allocator>, size)->ThreadRange(1, 2);
  }
  const auto add_mixed = [](Sizes sizes, std::size_t live) {
    const auto range = std::to_string(sizes.smallest) + "-" + std::to_string(sizes.largest);
    add<Allocator>("mixed/" + range, replace_blocks<Allocator>, sizes, live, live)
        ->ThreadRange(1, 2);
  };
  add_mixed({16, kKiB}, 256);
  add_mixed({kMiB, 16 * kMiB}, 32);
  add_mixed({kMiB, 256 * kMiB}, 16);
}

template <class Allocator>
void add_scaling(const std::string& kind, Sizes sizes, benchmark::IterationCount pairs) {
  constexpr std::size_t kActive = 256;
  for (std::size_t live = 1000; live <= 1'000'000; live *= 10) {
    const auto suffix = kind + "/" + std::to_string(live);
    // A fixed count, since the search for one would repeat the long set-up.
    add<Allocator>("among-" + suffix, replace_blocks<Allocator>, sizes, live, kActive)
        ->Iterations(pairs);
    add<Allocator>("any-" + suffix, replace_blocks<Allocator>, sizes, live, live)
        ->Iterations(pairs);
  }
}

}  // namespace

int main(int argc, char** argv) {
  add_pairs<ThroughHeap>();
  add_pairs<ThroughMalloc>();
  add_scaling<ThroughHeap>("small", {16, 256}, 2'000'000);
  add_scaling<ThroughMalloc>("small", {16, 256}, 2'000'000);
  // Not through malloc: a header in each block, on huge pages, would take some 200 GiB.
  add_scaling<ThroughHeap>("large", {128 * kKiB, 256 * kKiB}, 500'000);

  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
