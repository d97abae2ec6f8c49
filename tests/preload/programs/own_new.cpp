// Replaces only the basic forms of new and delete. The standard sends every other form to these.
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <new>

namespace {

constexpr std::size_t kAlignment = 64;

int news = 0;
int deletes = 0;

// The header makes a block that reaches free directly an invalid pointer.
[[gnu::noinline]] void* take(std::size_t size) {
  auto* block = static_cast<char*>(aligned_alloc(kAlignment, size + kAlignment));
  if (block == nullptr) throw std::bad_alloc();
  ++news;
  return block + kAlignment;
}

[[gnu::noinline]] void give(void* block) {
  if (block == nullptr) return;
  ++deletes;
  free(static_cast<char*>(block) - kAlignment);
}

}  // namespace

void* operator new(std::size_t size) { return take(size); }
void* operator new(std::size_t size, std::align_val_t /*alignment*/) { return take(size); }
void operator delete(void* block) noexcept { give(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { give(block); }

int main() {
  constexpr std::align_val_t kAlign{kAlignment};
  for (const std::size_t size : {std::size_t{128}, std::size_t{1} << 20}) {
    operator delete(operator new(size));
    operator delete(operator new(size), size);
    operator delete(operator new(size, std::nothrow), std::nothrow);
    operator delete[](operator new[](size));
    operator delete[](operator new[](size), size);
    operator delete[](operator new[](size, std::nothrow), std::nothrow);
    operator delete(operator new(size, kAlign), kAlign);
    operator delete(operator new(size, kAlign), size, kAlign);
    operator delete(operator new(size, kAlign, std::nothrow), kAlign, std::nothrow);
    operator delete[](operator new[](size, kAlign), kAlign);
    operator delete[](operator new[](size, kAlign), size, kAlign);
    operator delete[](operator new[](size, kAlign, std::nothrow), kAlign, std::nothrow);
  }
  printf("news %d\ndeletes %d\n", news, deletes);
}
