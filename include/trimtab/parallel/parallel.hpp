// Loops that run on as many threads as pay. Needs C++17.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "trimtab/parallel/core.hpp"
#include "trimtab/parallel/cost.hpp"

namespace trimtab {
namespace detail {

inline void refuse_if(const char* fault) {
  if (fault != nullptr) throw std::invalid_argument(fault);
}

/// Carries a body's first exception around the core, which cannot be unwound.
template <class Body>
struct GuardedBody {
  Body& body;
  std::atomic<bool> failed;
  std::exception_ptr failure;

  static void call(void* context, std::size_t begin, std::size_t end) noexcept {
    auto& self = *static_cast<GuardedBody*>(context);
    if (self.failed.load(std::memory_order_relaxed)) return;
    try {
      self.body(begin, end);
    } catch (...) {
      if (!self.failed.exchange(true)) self.failure = std::current_exception();
    }
  }
};

template <class Body>
[[gnu::noinline]] void run_guarded(std::size_t count, Cost per_item, Body& body) {
  GuardedBody<Body> guarded{body, {false}, nullptr};
  run_ranges(count, per_item, GuardedBody<Body>::call, &guarded);
  if (guarded.failure) std::rethrow_exception(guarded.failure);
}

template <class Value, class Body, class Combine>
[[gnu::noinline]] Value reduce_blocks(std::size_t count, Cost per_item, Value result, Body& body,
                                      Combine& combine) {
  refuse_if(cost_fault(per_item));
  if (count == 0) return result;
  const std::size_t blocks = reduction_blocks(count, per_item);
  std::vector<std::optional<Value>> partials(blocks);
  auto compute = [&body, count, blocks, out = partials.data()](std::size_t first, std::size_t end) {
    for (std::size_t block = first; block < end; ++block) {
      out[block].emplace(
          body(block_start(count, blocks, block), block_start(count, blocks, block + 1)));
    }
  };
  run_guarded(blocks, block_cost(count, blocks, per_item), compute);
  for (std::optional<Value>& partial : partials) {
    if (partial) result = combine(std::move(result), std::move(*partial));
  }
  return result;
}

}  // namespace detail

/// Calls `body(begin, end)` on ranges that together cover [0, count) once, in any order and
/// possibly at the same time, and returns when all are done. If a call throws, ranges that have not
/// begun are skipped, and the first exception is thrown here once the running calls have ended.
template <class Body>
void parallel_for(std::size_t count, Cost per_item, Body&& body) {
  if (detail::is_tiny(count, per_item)) {
    body(std::size_t{0}, count);
    return;
  }
  detail::refuse_if(detail::cost_fault(per_item));
  detail::run_guarded(count, per_item, body);
}

/// The same for a loop of unknown cost, whose first piece is timed.
template <class Body>
void parallel_for(std::size_t count, Body&& body) {
  detail::run_guarded(count, Cost{}, body);
}

/// Cuts [0, count) into blocks, has `body(begin, end)` return each block's value, and folds those
/// into `initial` from left to right with `combine(Value, Value)` on the calling thread. The blocks
/// depend only on `count` and `per_item`, so the result has the same bits at any thread count.
template <class Value, class Body, class Combine>
Value parallel_reduce(std::size_t count, Cost per_item, Value initial, Body&& body,
                      Combine&& combine) {
  if (detail::is_tiny(count, per_item)) {
    Value partial = body(std::size_t{0}, count);
    return combine(std::move(initial), std::move(partial));
  }
  return detail::reduce_blocks(count, per_item, std::move(initial), body, combine);
}

template <class Value, class Body, class Combine>
Value parallel_reduce(std::size_t count, Value initial, Body&& body, Combine&& combine) {
  return detail::reduce_blocks(count, Cost{}, std::move(initial), body, combine);
}

/// Sets the most threads that later loops run on, the caller included: from 1 to 256, or 0 for the
/// default. Throws std::invalid_argument for more.
inline void set_pool_size(std::size_t threads) {
  detail::refuse_if(detail::set_pool_size(threads));
}

}  // namespace trimtab
