#include "scenario.hpp"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>
#include <string>
#include <thread>

namespace scenario {
namespace {

constexpr int kSkipped = 77;

std::span<char*> arguments;
std::atomic<std::int64_t> owed_blocks;

std::map<std::string_view, void (*)()>& scenarios() {
  static std::map<std::string_view, void (*)()> by_name;
  return by_name;
}

}  // namespace

bool add(const char* name, void (*body)()) noexcept {
  return scenarios().emplace(name, body).second;
}

void fail(const char* condition, const char* file, int line) {
  dprintf(STDERR_FILENO, "%s:%d: not true: %s (errno %d)\n", file, line, condition, errno);
  _exit(1);
}

void skip(const char* reason) {
  dprintf(STDERR_FILENO, "%s\n", reason);
  _exit(kSkipped);
}

std::string_view word(int index) {
  const std::size_t position = static_cast<std::size_t>(index) + 2;
  CHECK(position < arguments.size());
  return arguments[position];
}

std::size_t number(int index) { return std::stoull(std::string(word(index))); }

void become_arguments() {
  execv(arguments[2], &arguments[2]);
  fail("the command starts", __FILE__, __LINE__);
}

// Unbuffered, so that a fork repeats nothing and a crash loses nothing.
void report_number(std::string_view fact, std::int64_t value) {
  const std::string line = std::string(fact) + ' ' + std::to_string(value) + '\n';
  CHECK(write(STDOUT_FILENO, line.data(), line.size()) > 0);
}

std::int64_t heap(std::string_view counter) {
  static const auto stats =
      reinterpret_cast<std::size_t (*)(char*, std::size_t)>(dlsym(RTLD_DEFAULT, "trimtab_stats"));
  if (stats == nullptr) return 0;
  std::array<char, 2048> buffer{};
  CHECK(stats(buffer.data(), buffer.size()) < buffer.size());
  const std::string_view json = buffer.data();
  for (auto at = json.find(counter); at != std::string_view::npos;
       at = json.find(counter, at + 1)) {
    const std::string_view rest = json.substr(at + counter.size());
    if (json[at - 1] == '"' && rest.starts_with("\":")) return std::strtoll(&rest[2], nullptr, 10);
  }
  fail("the counter exists", __FILE__, __LINE__);
}

char* owed(void* block) {
  CHECK(block != nullptr);
  ++owed_blocks;
  return static_cast<char*>(block);
}

void forgive(const std::function<void()>& body) {
  const std::int64_t before = owed_blocks;
  body();
  owed_blocks = before;
}

int start_child(const std::function<void()>& body) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    body();
    _exit(0);
  }
  return child;
}

bool succeeded(int child) {
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child);
  return status == 0;
}

bool eventually(const std::function<bool()>& condition, int seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

}  // namespace scenario

int main(int argc, char** argv) {
  using namespace scenario;
  arguments = {argv, static_cast<std::size_t>(argc)};
  CHECK(argc >= 2 && scenarios().contains(argv[1]));
  scenarios()[argv[1]]();
  report("owed", owed_blocks.load());
}
