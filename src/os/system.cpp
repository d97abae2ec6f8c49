#include "os/system.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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

}  // namespace

SystemCalls& calls() { return current_calls; }

bool in_own_call() { return own_call_depth.load(std::memory_order_relaxed) != 0; }

std::size_t base_page_size() { return getauxval(AT_PAGESZ); }

void* allocate_bookkeeping(std::size_t size) {
  void* memory = calls().mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  if (memory == MAP_FAILED) return nullptr;
  // Tables are touched sparsely, and a machine may give huge pages to whoever does not refuse them.
  calls().madvise(memory, size, MADV_NOHUGEPAGE);
  return memory;
}

void free_bookkeeping(void* memory, std::size_t size) {
  if (memory != nullptr) calls().munmap(memory, size);
}

}  // namespace trimtab::os
