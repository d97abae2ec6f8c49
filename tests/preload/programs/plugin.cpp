// A C++ library for a host that has no C++ runtime of its own, as Python's extensions are.
#include <cstdio>
#include <new>
#include <vector>

namespace {

int handler_calls = 0;

}  // namespace

extern "C" [[gnu::visibility("default")]] void plugin_main() {
  constexpr std::size_t kImpossible = std::size_t{1} << 60;
  const std::vector<char> small(100, 1);
  const std::vector<char> large(std::size_t{4} << 20, 2);
  printf("sum %d\n", small.back() + large.back());

  void* block = operator new(kImpossible, std::nothrow);
  printf("null %d\n", block == nullptr ? 1 : 0);
  operator delete(block);

  handler_calls = 0;
  std::set_new_handler([] {
    if (++handler_calls == 2) std::set_new_handler(nullptr);
  });
  try {
    operator delete(operator new(kImpossible));
  } catch (const std::bad_alloc&) {
    printf("bad_alloc 1\nhandler_calls %d\n", handler_calls);
  }
}
