#include "os/system.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>

namespace trimtab::os {
namespace {

// Atomic because libc declares these functions as never calling back, so that the compiler would
// drop a plain store around them.
constinit thread_local std::atomic<int> own_call_depth = 0;

template <class Call>
auto own(Call call) {
  ++own_call_depth;
  const auto result = call();
  --own_call_depth;
  return result;
}

void* real_mremap(void* from, std::size_t size, int flags, void* to) {
  // Before 2023, UCX's hook on mremap lost the fifth argument, and so would move the pages over
  // whatever address was left in that register. Watchers get a call that changes nothing, which
  // they take as the end of the range's pages, and the kernel gets the real one.
  own([&] { return ::mremap(from, size, size, 0); });
  return pointer_to(static_cast<Address>(syscall(SYS_mremap, from, size, size, flags, to)));
}

constinit SystemCalls current_calls{
    .mmap =
        [](void* address, std::size_t size, int protection, int flags) {
          return own([&] { return ::mmap(address, size, protection, flags, -1, 0); });
        },
    .munmap = [](void* address,
                 std::size_t size) { return own([&] { return ::munmap(address, size); }); },
    .mremap = real_mremap,
    .mprotect =
        [](void* address, std::size_t size, int protection) {
          return own([&] { return ::mprotect(address, size, protection); });
        },
    .madvise = [](void* address, std::size_t size,
                  int advice) { return own([&] { return ::madvise(address, size, advice); }); },
};

struct Table {
  std::atomic<void*> start = nullptr;
  std::atomic<std::size_t> size = 0;
};

/// The heap and the recorder have a few dozen. Any beyond these go unlisted.
constinit std::array<Table, 256> tables;
constinit std::atomic<bool> mappings_are_locked = false;

/// Puts `start` in the place of `former`.
void list_table(void* former, void* start, std::size_t size) {
  for (Table& table : tables) {
    void* found = former;
    if (table.start != found || !table.start.compare_exchange_strong(found, start)) continue;
    if (start != nullptr) table.size = size;
    return;
  }
}

void* map_table(std::size_t size) {
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS;
  if (!mappings_are_locked) return calls().mmap(nullptr, size, kAccess, kFlags);
  // The kernel does not fill a mapping that has no access.
  void* memory = calls().mmap(nullptr, size, PROT_NONE, kFlags);
  if (memory == MAP_FAILED) return memory;
  munlock(memory, size);
  if (calls().mprotect(memory, size, kAccess) == 0) return memory;
  calls().munmap(memory, size);
  return MAP_FAILED;
}

}  // namespace

SystemCalls& calls() { return current_calls; }

bool in_own_call() { return own_call_depth.load(std::memory_order_relaxed) != 0; }

std::size_t base_page_size() { return getauxval(AT_PAGESZ); }

void* allocate_bookkeeping(std::size_t size) {
  void* memory = map_table(size);
  if (memory == MAP_FAILED) return nullptr;
  // Tables are touched sparsely, and a machine may give huge pages to whoever does not refuse them.
  calls().madvise(memory, size, MADV_NOHUGEPAGE);
  list_table(nullptr, memory, size);
  return memory;
}

void free_bookkeeping(void* memory, std::size_t size) {
  if (memory == nullptr) return;
  list_table(memory, nullptr, 0);
  calls().munmap(memory, size);
}

void for_each_bookkeeping(void (*visit)(Range, void*), void* context) {
  for (const Table& table : tables) {
    const Range range{address_of(table.start), table.size};
    if (range.start != 0) visit(range.outer(base_page_size()), context);
  }
}

void keep_bookkeeping_unlocked() { mappings_are_locked = true; }

}  // namespace trimtab::os
