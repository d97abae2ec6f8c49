#include "parallel/pool.hpp"

namespace trimtab::parallel {

std::size_t threads_for(std::size_t /*count*/, Cost /*per_item*/) { return 1; }

void run_ranges(std::size_t count, Cost /*per_item*/, RangeFunction body, void* context) {
  if (count != 0) body(context, 0, count);
}

}  // namespace trimtab::parallel
