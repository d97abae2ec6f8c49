// Ends its worker before a fork, as OpenBLAS does. Its handler is registered before any library's
// constructor runs, and so is called after Trimtab's.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

pthread_t worker;
pthread_barrier_t barrier;

void* work(void* /*unused*/) {
  std::free(std::malloc(std::size_t{1} << 20));
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  return nullptr;
}

void end_worker() {
  pthread_barrier_wait(&barrier);
  pthread_join(worker, nullptr);
}

void add_handler() { pthread_atfork(end_worker, nullptr, nullptr); }
[[gnu::used, gnu::section(".preinit_array")]] void (*first_of_all)() = add_handler;

}  // namespace

int main() {
  pthread_barrier_init(&barrier, nullptr, 2);
  pthread_create(&worker, nullptr, work, nullptr);
  pthread_barrier_wait(&barrier);
  if (fork() == 0) _exit(0);
  std::puts("forked 1");
}
