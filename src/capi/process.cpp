#include "hooks/process.hpp"

#include "memory/heap_registry.hpp"
#include "os/text.hpp"
#include "trimtab/memory/core.hpp"
#include "trimtab/trimtab.h"

const char* trimtab_last_error() { return trimtab::detail::last_failure().message; }

const char* trimtab_version() { return TRIMTAB_VERSION; }

trimtab_status trimtab_enable() {
  trimtab::hooks::enable();
  return TRIMTAB_OK;
}

size_t trimtab_release() { return trimtab::memory::HeapRegistry::release_all(); }

size_t trimtab_stats(char* json, size_t capacity) {
  trimtab::os::Text text(json, json == nullptr ? 0 : capacity);
  trimtab::hooks::describe_process(text);
  return text.length();
}
