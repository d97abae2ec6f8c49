#include "hooks/guards/seccomp.hpp"

#include "events/recorder.hpp"
#include "hooks/process.hpp"
#include "memory/heap_registry.hpp"

namespace trimtab::hooks::guards {

void prepare_for_sandbox() {
  const os::KeptErrno kept;
  memory::HeapRegistry::stand_aside();
  events::recorder::before_sandbox();
  write_stats_once();
}

}  // namespace trimtab::hooks::guards
