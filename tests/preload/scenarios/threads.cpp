// Blocks that cross threads, or outlive them.
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <random>
#include <thread>

#include "blocks.hpp"

namespace scenario {
namespace {

void on_threads(unsigned count, const std::function<void(unsigned)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned i = 0; i < count; ++i) threads.emplace_back(body, i);
}

/// A block that says how to check it, so that any thread can.
struct Parcel {
  std::size_t size;
  std::uint64_t seed;
};

Parcel* pack(std::size_t size, std::uint64_t seed) {
  auto* parcel = new (large(sizeof(Parcel) + size)) Parcel{size, seed};
  fill(parcel + 1, size, seed);
  return parcel;
}

void unpack(Parcel* parcel) {
  CHECK(parcel == nullptr || holds(parcel + 1, parcel->size, parcel->seed));
  free(parcel);
}

struct UsesHeapWhenDestroyed {
  Parcel* parcel = pack(kLarge, 1);
  ~UsesHeapWhenDestroyed() {
    unpack(parcel);
    unpack(pack(3 * kMiB, 2));
  }
};

pthread_key_t key;

}  // namespace

SCENARIO(stress) {
  on_threads(4,
             [](unsigned thread) { churn(number(0) * 4 + thread, static_cast<int>(number(1))); });
  report("leaked", heap("live"));
}

SCENARIO(frees_from_other_threads) {
  std::array<std::atomic<Parcel*>, 8> boxes{};
  on_threads(4, [&](unsigned thread) {
    std::mt19937_64 random(thread);
    for (int i = 0; i < 300; ++i) {
      Parcel* parcel = pack(kLarge + random() % (3 * kMiB), random());
      unpack(boxes[random() % boxes.size()].exchange(parcel));
    }
  });
  for (auto& box : boxes) unpack(box);
  report("leaked", heap("live"));
  report("peak_held", heap("peak_held"));
}

SCENARIO(frees_as_threads_end) {
  // Setting the key again asks for another round of destructors, after every other key's.
  CHECK(pthread_key_create(&key, [](void* value) {
          auto* parcel = static_cast<Parcel*>(value);
          const std::uint64_t round = parcel->seed + 1;
          unpack(parcel);
          if (round < PTHREAD_DESTRUCTOR_ITERATIONS) pthread_setspecific(key, pack(kLarge, round));
        }) == 0);
  for (int wave = 0; wave < 25; ++wave) {
    on_threads(4, [](unsigned) {
      thread_local const UsesHeapWhenDestroyed local;
      CHECK(pthread_setspecific(key, pack(kLarge, 0)) == 0);
    });
  }
  report("leaked", heap("live"));
  malloc_trim(0);
  report("held_after_trim", heap("held"));
}

SCENARIO(frees_during_exit) {
  CHECK(atexit([] {
          use_densely(64 * kMiB);
          report("exit_handler_ran", true);
        }) == 0);
  static const UsesHeapWhenDestroyed global;
  for (int thread = 0; thread < 2; ++thread) {
    std::thread([] {
      for (;;) free(realloc(malloc(3 * kMiB), 9 * kMiB));
    }).detach();
  }
}

// No function of the malloc family is a cancellation point, whatever it reads or waits for.
SCENARIO(cancellation) {
  static std::atomic<bool> finished;
  const auto body = [](void*) -> void* {
    pthread_cancel(pthread_self());
    use_densely(96 * kMiB);
    churn(1, 100);
    malloc_trim(0);
    finished = true;
    pthread_testcancel();
    return nullptr;
  };
  pthread_t thread{};
  void* result = nullptr;
  CHECK(pthread_create(&thread, nullptr, body, nullptr) == 0 && pthread_join(thread, &result) == 0);
  report("finished", finished.load());
  report("cancelled", result == PTHREAD_CANCELED);
  churn(2, 50);
}

SCENARIO(smallest_stack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstacksize(&attributes, static_cast<std::size_t>(PTHREAD_STACK_MIN)) == 0);
  const auto body = [](void*) -> void* {
    use_densely(64 * kMiB, 2);
    free(realloc(large(4 * kMiB), 128 * kMiB));
    malloc_trim(0);
    return nullptr;
  };
  pthread_t thread{};
  CHECK(pthread_create(&thread, &attributes, body, nullptr) == 0);
  report("joined", pthread_join(thread, nullptr) == 0);
}

}  // namespace scenario
