// What the exec hooks read: a program's file, and the environment. The input serves as both.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "os/descriptor.hpp"
#include "os/exec/obstacle.hpp"
#include "os/exec/preload_list.hpp"

namespace {

using namespace trimtab::os;

void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const FileId loader = own_loader();
  const Descriptor file(memfd_create("program", MFD_CLOEXEC));
  require(write(file.get(), data, size) == static_cast<ssize_t>(size));
  find_obstacle(file.get(), "", loader);

  std::string list = "LD_PRELOAD=" + std::string(data, data + size);
  std::string other = "A=b";
  const std::array<char*, 4> environment{list.data(), other.data(), list.data(), nullptr};
  std::vector<char> room(room_without_preload(environment.data()));
  char* const* copy = copy_without_preload(environment.data(), room.data());
  require(copy[0] == other.data() || copy[1] == other.data());
  std::string_view kept = preload_list_of(copy);
  std::string_view given = preload_list_of(environment.data());
  for (std::string_view entry; !(entry = take_entry(given)).empty();) {
    require(is_our_library(entry) || take_entry(kept) == entry);
  }
  require(kept.empty());
  return 0;
}
