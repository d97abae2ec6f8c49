#include "kernel_view.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "scenario.hpp"

namespace scenario {
namespace {

std::int64_t bytes_in(const std::string& path, const std::string& key) {
  return static_cast<std::int64_t>(field(path, key) * kKiB);
}

}  // namespace

std::uint64_t field(const std::string& path, const std::string& key, int base) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key + ":")) return std::stoull(line.substr(key.size() + 1), nullptr, base);
  }
  fail(key.c_str(), __FILE__, __LINE__);
}

std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

std::int64_t faults() {
  rusage usage{};
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
  return usage.ru_minflt;
}

std::int64_t resident() { return bytes_in("/proc/self/smaps_rollup", "Anonymous"); }
std::int64_t on_huge_pages() { return bytes_in("/proc/self/smaps_rollup", "AnonHugePages"); }
std::int64_t address_space() { return bytes_in("/proc/self/status", "VmSize"); }

std::int64_t mapping_count() {
  std::ifstream maps("/proc/self/maps");
  std::int64_t count = 0;
  for (std::string line; std::getline(maps, line);) ++count;
  return count;
}

bool in_memory(const void* address) {
  char* byte = const_cast<char*>(static_cast<const char*>(address));
  unsigned char state = 0;
  return mincore(byte - reinterpret_cast<std::uintptr_t>(byte) % page_size(), 1, &state) == 0 &&
         (state & 1) != 0;
}

std::set<std::string> mapping_flags(const void* start, std::size_t size) {
  const auto first = reinterpret_cast<std::uintptr_t>(start);
  std::set<std::string> flags;
  std::ifstream smaps("/proc/self/smaps");
  bool overlaps = false;
  for (std::string line; std::getline(smaps, line);) {
    std::istringstream words(line);
    std::string head;
    words >> head;
    if (!head.ends_with(':')) {
      overlaps = std::stoull(head, nullptr, 16) < first + size &&
                 std::stoull(head.substr(head.find('-') + 1), nullptr, 16) > first;
      if (overlaps && line[head.size() + 2] != 'w') flags.insert("no-write");
      if (overlaps && line.find('/') != std::string::npos) flags.insert("file");
    } else if (overlaps && head == "AnonHugePages:") {
      if (int kib = 0; words >> kib && kib != 0) flags.insert("huge");
    } else if (overlaps && head == "VmFlags:") {
      for (std::string flag; words >> flag;) flags.insert(flag);
    }
  }
  CHECK(!flags.empty());
  return flags;
}

std::int64_t thread_count() {
  return static_cast<std::int64_t>(field("/proc/self/status", "Threads"));
}

std::string housekeeper() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "trimtab") return task.path();
  }
  return "";
}

}  // namespace scenario
