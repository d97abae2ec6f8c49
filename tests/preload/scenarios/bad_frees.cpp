// Each of these should stop the process. Arguments: the block's size, then the mistake.
#include <malloc.h>

#include <cstdlib>
#include <thread>

#include "blocks.hpp"

namespace scenario {

// NOLINTBEGIN(clang-analyzer-*): the mistakes are the point.
SCENARIO(free_twice) {
  const std::string_view how = word(1);
  const Blocks before(1, number(0));
  char* volatile block = large(number(0));
  const Blocks after(1, number(0));
  free(block);
  if (how == "after-trim") malloc_trim(0);
  if (how == "on-another-thread") {
    std::thread([&] { free(block); }).join();
  } else if (how == "by-realloc") {
    report("survived", realloc(block, 2 * number(0)) != nullptr);
  } else if (how == "by-delete") {
    operator delete(block);
  } else {
    free(block);
  }
}

SCENARIO(free_inside_block) {
  char* block = large(number(0));
  fill(block, number(0), 1);
  free(block + number(1));
}
// NOLINTEND(clang-analyzer-*)

}  // namespace scenario
