// The pool, for the layers above it. Programs use trimtab/parallel/parallel.hpp.
#pragma once

#include <cstddef>

#include "trimtab/parallel/cost.hpp"

namespace trimtab::parallel {

using trimtab::Cost;
using RangeFunction = void (*)(void* context, std::size_t begin, std::size_t end);

/// How many threads would pay for such a loop, the caller included: from 1 to `count`.
std::size_t threads_for(std::size_t count, Cost per_item);

void run_ranges(std::size_t count, Cost per_item, RangeFunction body, void* context);

/// Calls `body(begin, end)` on ranges that together cover [0, count) once, on as many threads as
/// pay, and returns when all are done. The body must not throw. Ranges may have any length, so
/// make an item a whole block where alignment matters. For exactly N big pieces, pass N as `count`
/// and a piece's cost.
template <class Body>
void for_ranges(std::size_t count, Cost per_item, Body body) {
  run_ranges(
      count, per_item,
      [](void* context, std::size_t begin, std::size_t end) {
        (*static_cast<Body*>(context))(begin, end);
      },
      &body);
}

}  // namespace trimtab::parallel
