// An extension with an operator new of its own, for a host that has none.
#include <cstdio>
#include <cstdlib>
#include <new>

namespace {

int calls = 0;

}  // namespace

void* operator new(std::size_t size) {
  ++calls;
  return std::malloc(size);
}

void operator delete(void* block) noexcept { std::free(block); }

extern "C" [[gnu::visibility("default")]] void plugin_main() {
  calls = 0;
  operator delete(operator new(std::size_t{1} << 20));
  std::printf("own_new_calls %d\n", calls);
}
