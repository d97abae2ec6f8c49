// Replaces only the basic forms of new and delete. The standard sends every other form to these.
#include <cstdio>
#include <cstdlib>
#include <new>

namespace {

constexpr std::size_t kAlignment = 64;

int news = 0;
int deletes = 0;

// The header makes a block that reaches free directly an invalid pointer.
void* take(std::size_t size) {
  auto* block = static_cast<char*>(aligned_alloc(kAlignment, size + kAlignment));
  if (block == nullptr) throw std::bad_alloc();
  ++news;
  return block + kAlignment;
}

void give(void* block) {
  if (block == nullptr) return;
  ++deletes;
  free(static_cast<char*>(block) - kAlignment);
}

[[gnu::destructor]] void report() { printf("news %d\ndeletes %d\n", news, deletes); }

}  // namespace

void* operator new(std::size_t size) { return take(size); }
void* operator new(std::size_t size, std::align_val_t /*alignment*/) { return take(size); }
void operator delete(void* block) noexcept { give(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { give(block); }
