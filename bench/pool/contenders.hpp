// Each runs a loop once, and returns its sum if it is a reduction.
#pragma once

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <pthreadpool.h>

#include <algorithm>
#include <atomic>
#include <functional>

#include "loops.hpp"
#include "trimtab/parallel/parallel.hpp"

namespace bench {

struct Loop {
  const Kernel& kernel;
  Arrays& arrays;
  std::size_t count;
  std::size_t tile;  ///< The peers' unit of work.

  std::uint64_t operator()(std::size_t begin, std::size_t end) const {
    return kernel.run(arrays, begin, end);
  }
  [[nodiscard]] std::uint64_t tile_at(std::size_t begin) const {
    return (*this)(begin, std::min(begin + tile, count));
  }
};

inline std::uint64_t on_caller(const Loop& loop) { return loop(0, loop.count); }

inline std::uint64_t on_trimtab(const Loop& loop) {
  if (loop.kernel.reduces) {
    return trimtab::parallel_reduce(loop.count, loop.kernel.cost, std::uint64_t{0}, loop,
                                    std::plus<>());
  }
  trimtab::parallel_for(loop.count, loop.kernel.cost, loop);
  return 0;
}

inline std::uint64_t on_trimtab_timed(const Loop& loop) {
  if (loop.kernel.reduces) {
    return trimtab::parallel_reduce(loop.count, std::uint64_t{0}, loop, std::plus<>());
  }
  trimtab::parallel_for(loop.count, loop);
  return 0;
}

inline std::uint64_t on_openmp(const Loop& loop) {
  std::uint64_t sum = 0;
  // NOLINTBEGIN(bugprone-branch-clone): the directives differ.
  if (loop.kernel.reduces) {
#pragma omp parallel for schedule(static) reduction(+ : sum)
    for (std::size_t begin = 0; begin < loop.count; begin += loop.tile) sum += loop.tile_at(begin);
  } else if (loop.kernel.even) {
#pragma omp parallel for schedule(static)
    for (std::size_t begin = 0; begin < loop.count; begin += loop.tile) (void)loop.tile_at(begin);
  } else {
#pragma omp parallel for schedule(dynamic)
    for (std::size_t begin = 0; begin < loop.count; begin += loop.tile) (void)loop.tile_at(begin);
  }
  // NOLINTEND(bugprone-branch-clone)
  return sum;
}

inline std::uint64_t on_tbb(const Loop& loop) {
  using Range = tbb::blocked_range<std::size_t>;
  const Range all(0, loop.count, loop.tile);
  if (loop.kernel.reduces) {
    const auto add = [&](const Range& range, std::uint64_t sum) {
      return sum + loop(range.begin(), range.end());
    };
    return tbb::parallel_reduce(all, std::uint64_t{0}, add, std::plus<>());
  }
  tbb::parallel_for(all, [&](const Range& range) { loop(range.begin(), range.end()); });
  return 0;
}

inline std::uint64_t on_pthreadpool(const Loop& loop, pthreadpool_t pool) {
  struct Context {
    const Loop& loop;
    alignas(64) std::atomic<std::uint64_t> sum;
  } context{loop, 0};
  const auto task = [](void* argument, std::size_t begin, std::size_t length) {
    auto& [shared, sum] = *static_cast<Context*>(argument);
    const std::uint64_t part = shared(begin, begin + length);
    if (shared.kernel.reduces) sum += part;
  };
  pthreadpool_parallelize_1d_tile_1d(pool, task, &context, loop.count, loop.tile, 0);
  return context.sum;
}

}  // namespace bench
