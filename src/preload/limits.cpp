// Watches a program limit its own address space, which what the heap has cached would count
// against.
#include <sys/resource.h>

#include "preload/family.hpp"

namespace {

using trimtab::preload::family;
using trimtab::preload::Next;

constinit Next<int(__rlimit_resource_t, const rlimit*)> next_setrlimit("setrlimit");
constinit Next<int(__rlimit_resource_t, const rlimit64*)> next_setrlimit64("setrlimit64");
constinit Next<int(pid_t, __rlimit_resource, const rlimit*, rlimit*)> next_prlimit("prlimit");
constinit Next<int(pid_t, __rlimit_resource, const rlimit64*, rlimit64*)> next_prlimit64(
    "prlimit64");

[[gnu::constructor(101)]] void look_up_early() {
  next_setrlimit.get();
  next_setrlimit64.get();
  next_prlimit.get();
  next_prlimit64.get();
}

int follow(int result, int resource, const void* new_limit) {
  if (result == 0 && new_limit != nullptr && (resource == RLIMIT_AS || resource == RLIMIT_DATA)) {
    family().heap.release();  // Which also reads the limits again.
  }
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

int setrlimit(__rlimit_resource_t resource, const rlimit* limit) noexcept {
  return follow(next_setrlimit.get()(resource, limit), resource, limit);
}

int setrlimit64(__rlimit_resource_t resource, const rlimit64* limit) noexcept {
  return follow(next_setrlimit64.get()(resource, limit), resource, limit);
}

int prlimit(pid_t process, __rlimit_resource resource, const rlimit* limit, rlimit* old) noexcept {
  return follow(next_prlimit.get()(process, resource, limit, old), resource, limit);
}

int prlimit64(pid_t process, __rlimit_resource resource, const rlimit64* limit,
              rlimit64* old) noexcept {
  return follow(next_prlimit64.get()(process, resource, limit, old), resource, limit);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
