#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace trimtab::bench {

inline double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

inline std::filesystem::directory_iterator threads() {
  return std::filesystem::directory_iterator("/proc/self/task");
}

/// Of all threads. The process's own clock lags by up to a timer tick for those that are running.
inline double cpu_seconds() {
  for (const auto& thread : threads()) {
    // Reading a thread's clock brings its account up to date. This is Linux's id for that clock.
    const auto id = static_cast<unsigned>(std::stoul(thread.path().filename()));
    seconds_on(static_cast<clockid_t>(~id << 3 | 6));
  }
  return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

/// Waits until no other thread spins, so that the next contender has the machine.
inline void settle() {
  const std::string own = std::to_string(gettid());
  const double deadline = seconds_on(CLOCK_MONOTONIC) + 5;
  for (const auto& thread : threads()) {
    for (std::string line; thread.path().filename() != own;) {
      if (!std::getline(std::ifstream(thread.path() / "stat"), line)) break;
      if (line.at(line.rfind(')') + 2) != 'R') break;
      if (seconds_on(CLOCK_MONOTONIC) > deadline) throw std::runtime_error("a thread never rests");
    }
  }
  // An idle core polls for a while, which slows another that shares its circuits.
  for (const double end = seconds_on(CLOCK_MONOTONIC) + 0.001; seconds_on(CLOCK_MONOTONIC) < end;) {
  }
}

/// Makes that many calls, and returns their time in seconds.
using Batch = std::function<double(std::size_t)>;

template <class Call>
Batch batch_of(Call call) {
  return [call](std::size_t calls) {
    const Call local = call;
    const double start = seconds_on(CLOCK_MONOTONIC);
    for (; calls > 0; --calls) {
      local();
      asm volatile("" ::: "memory");
    }
    return seconds_on(CLOCK_MONOTONIC) - start;
  };
}

/// Times one contender's calls, in turns between which others may run.
class Timer {
 public:
  /// With `warm`, each turn begins with untimed calls, which fill the cache and wake the threads.
  Timer(Batch batch, double turn_seconds, bool warm) : batch_(std::move(batch)), warm_(warm) {
    if (!warm) return;
    settle();
    batch_(kFirstCalls);
    while (batch_(calls_) < turn_seconds / 8) calls_ *= 2;
    const double call = std::min(batch_(calls_), batch_(calls_)) / static_cast<double>(calls_);
    calls_ = static_cast<std::size_t>(turn_seconds / call) + 1;
  }

  void take_turn() {
    settle();
    const double cpu = cpu_seconds();
    const double start = seconds_on(CLOCK_MONOTONIC);
    if (warm_) batch_(calls_ / 2 + 2);
    times_.push_back(batch_(calls_) / static_cast<double>(calls_));
    const double used = cpu_seconds() - cpu;
    cores_.push_back(used / (seconds_on(CLOCK_MONOTONIC) - start));
  }

  /// Of one call.
  [[nodiscard]] double seconds() const { return median(times_); }
  [[nodiscard]] double cpu() const { return seconds() * median(cores_); }

 private:
  static constexpr std::size_t kFirstCalls = 8;

  static double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
  }

  Batch batch_;
  bool warm_;
  std::size_t calls_ = 1;
  std::vector<double> times_;
  std::vector<double> cores_;
};

}  // namespace trimtab::bench
