// The pool, for the layers above it. Programs use trimtab/parallel/parallel.hpp.
#pragma once

#include <cstddef>

#include "trimtab/parallel/core.hpp"
#include "trimtab/parallel/cost.hpp"

namespace trimtab::parallel {

using detail::RangeFunction;
using trimtab::Cost;

struct Loop {
  std::size_t count;
  RangeFunction body;
  void* context;
};

/// How many sleeping threads would pay for such a loop, the caller included: from 1 to `count`.
std::size_t threads_for(std::size_t count, Cost per_item);

/// `site` is the code by which the loop's timings are remembered.
void run(Loop loop, Cost per_item, const void* site);

/// Calls `body(begin, end)` on ranges that together cover [0, count) once, on as many threads as
/// pay, and returns when all are done. The body must not throw. Ranges may have any length, so
/// make an item a whole block where alignment matters. For exactly N big pieces, pass N as `count`
/// and a piece's cost.
template <class Body>
void for_ranges(std::size_t count, Cost per_item, Body body) {
  if (detail::is_tiny(count, per_item)) {
    body(std::size_t{0}, count);
    return;
  }
  const RangeFunction call = [](void* context, std::size_t begin, std::size_t end) {
    (*static_cast<Body*>(context))(begin, end);
  };
  detail::run_ranges(count, per_item, call, &body);
}

}  // namespace trimtab::parallel
