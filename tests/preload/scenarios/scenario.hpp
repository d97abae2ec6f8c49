// A scenario is one thing that a program might do, picked by the first argument. It knows nothing
// of Trimtab's insides and also runs without it. It CHECKs what must hold under any allocator, and
// reports the rest as facts for pytest to judge.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#define SCENARIO(name)                                                \
  static void name();                                                 \
  [[maybe_unused]] static const bool name##_added = add(#name, name); \
  static void name()

#define CHECK(condition) \
  scenario::check(static_cast<bool>(condition), #condition, __FILE__, __LINE__)

namespace scenario {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::size_t kGiB = 1024 * kMiB;
/// Well to either side of the heap's threshold, so that tuning it breaks no test.
constexpr std::size_t kSmall = 1000;
constexpr std::size_t kLarge = 256 * kKiB;
/// Beyond any address space.
constexpr std::size_t kImpossible = std::size_t{1} << 60;

bool add(const char* name, void (*body)()) noexcept;
[[noreturn]] void fail(const char* condition, const char* file, int line);
inline void check(bool holds, const char* condition, const char* file, int line) {
  if (!holds) fail(condition, file, line);
}
/// For what the machine does not allow.
[[noreturn]] void skip(const char* reason);

/// The arguments after the scenario's name, from 0.
std::string_view word(int index);
std::size_t number(int index);
/// Runs them as a command, in this process.
[[noreturn]] void become_arguments();

void report_number(std::string_view fact, std::int64_t value);
template <class Value>
void report(std::string_view fact, Value value) {
  report_number(fact, static_cast<std::int64_t>(value));
}

/// A counter from trimtab_stats, or 0 without Trimtab.
std::int64_t heap(std::string_view counter);

/// Counts a block that the heap should have served. pytest holds the heap's own count against it.
char* owed(void* block);
/// Runs `body` without counting its blocks.
void forgive(const std::function<void()>& body);

/// Runs `body` in a forked child. `succeeded` waits for it.
int start_child(const std::function<void()>& body);
bool succeeded(int child);
inline bool in_child(const std::function<void()>& body) { return succeeded(start_child(body)); }

/// Polls. The default is patient enough for idle memory on a busy machine.
bool eventually(const std::function<bool()>& condition, int seconds = 25);

}  // namespace scenario
