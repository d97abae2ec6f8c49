#include "os/own_memory.hpp"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

#include "os/sandbox.hpp"
#include "os/system.hpp"

namespace trimtab::os {

bool read_own_memory(std::span<const Range> ranges, void* to) {
  if (is_sandboxed() || ranges.size() > kMostRangesRead) return false;
  const KeptErrno kept;
  std::array<iovec, kMostRangesRead> remote;
  iovec local{to, 0};
  for (std::size_t index = 0; index < ranges.size(); ++index) {
    remote[index] = {pointer_to(ranges[index].start), ranges[index].size};
    local.iov_len += ranges[index].size;
  }
  // The process's own id stops working once its main thread has ended.
  const long thread = syscall(SYS_gettid);
  return syscall(SYS_process_vm_readv, thread, &local, 1UL, remote.data(), ranges.size(), 0UL) ==
         static_cast<long>(local.iov_len);
}

}  // namespace trimtab::os
