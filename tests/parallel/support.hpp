#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "trimtab/parallel/parallel.hpp"
#include "trimtab/trimtab.h"

namespace trimtab::testing {

using namespace std::chrono_literals;

/// An item that is declared to take seconds, so that its loop gets every thread that it can use.
inline constexpr Cost kHuge{.bytes = 0, .operations = 1e10};

/// A number under "pool" in the process's statistics.
inline double pool_stat(const std::string& key) {
  std::array<char, 8192> json{};
  trimtab_stats(json.data(), json.size());
  const char* pool = std::strstr(json.data(), R"("pool": {)");
  const char* entry = pool == nullptr ? nullptr : std::strstr(pool, ('"' + key + "\": ").c_str());
  if (entry == nullptr) throw std::runtime_error("the statistics lack " + key);
  return std::strtod(entry + key.size() + 4, nullptr);
}

inline void keep_busy(std::chrono::nanoseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) continue;
}

/// Gives up after far longer than any machine needs, so that a fault fails instead of hanging.
template <class Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(100us);
  }
  return true;
}

/// The first line of a file that starts with `key`, without the key.
inline std::string field(const std::string& path, const std::string& key) {
  std::string found;
  if (std::FILE* file = std::fopen(path.c_str(), "r")) {
    std::array<char, 256> line{};
    while (found.empty() && std::fgets(line.data(), line.size(), file) != nullptr) {
      if (std::string_view(line.data()).starts_with(key)) found = line.data() + key.size();
    }
    std::fclose(file);
  }
  return found;
}

inline bool other_threads_sleep() {
  const std::filesystem::directory_iterator threads("/proc/self/task");
  return std::none_of(begin(threads), end(threads), [](const auto& thread) {
    const std::string state = field(thread.path() / "status", "State:\t");
    return thread.path().filename() != std::to_string(gettid()) && !state.starts_with("S");
  });
}

/// Runs `act(index)` on that many of the pool's threads at once. False if they never all came.
template <class Act>
bool on_threads(std::size_t threads, Act act) {
  std::atomic<std::size_t> arrived = 0;
  std::atomic<bool> met = true;
  parallel_for(threads, kHuge, [&](std::size_t begin, std::size_t /*end*/) {
    ++arrived;
    if (!eventually([&] { return arrived >= threads; })) met = false;
    act(begin);
  });
  return met;
}

inline bool threads_meet(std::size_t threads) {
  return on_threads(threads, [](std::size_t /*index*/) {});
}

/// Whether a loop runs each item once. The counts are plain, so that ThreadSanitizer judges the
/// order that the pool gives them.
inline bool covers(std::size_t count, Cost cost) {
  std::vector<unsigned char> runs(count);
  std::atomic<bool> in_bounds = true;
  parallel_for(count, cost, [&](std::size_t begin, std::size_t end) {
    if (begin >= end || end > count) in_bounds = false;
    for (std::size_t item = begin; item < end && item < count; ++item) ++runs[item];
  });
  return in_bounds && runs == std::vector<unsigned char>(count, 1);
}

/// Leaves the pool's size as it found it.
class PoolTest : public ::testing::Test {
 protected:
  ~PoolTest() override { trimtab_set_pool_size(0); }
};

}  // namespace trimtab::testing
