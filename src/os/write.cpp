#include "os/write.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "os/write_signals.hpp"

namespace trimtab::os {

bool write_all(int descriptor, std::string_view bytes) {
  return without_write_signals([&] {
    while (!bytes.empty()) {
      const long count = syscall(SYS_write, descriptor, bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count == 0) errno = ENOSPC;
      if (count <= 0) return false;
      bytes.remove_prefix(static_cast<std::size_t>(count));
    }
    return true;
  });
}

}  // namespace trimtab::os
