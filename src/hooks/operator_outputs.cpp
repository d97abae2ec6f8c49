#include "hooks/operator_outputs.hpp"

#include <atomic>

#include "hooks/load_watch.hpp"
#include "hooks/observe/slots.hpp"

namespace trimtab::hooks {
namespace {

struct Code {
  std::atomic<Address> start = 0;
  std::atomic<Address> end = 0;

  void set(Range range) {
    if (end != 0) return;
    start = range.start;
    end = range.end();
  }
  [[nodiscard]] bool contains(Address address) const { return address < end && address >= start; }
};

constinit Code pytorch_allocator;
constinit Code numpy_allocator;

void find_allocators(const os::LoadedObjects& objects, std::uint64_t earlier) {
  objects.for_each_since(earlier, [](const os::ElfObject& object) {
    if (object.file_name().starts_with("libc10.so")) pytorch_allocator.set(object.extent());
    if (object.file_name().starts_with("_multiarray_umath.")) numpy_allocator.set(object.extent());
  });
}

}  // namespace

bool is_operator_output(const void* caller) {
  const Address code = address_of(observe::true_caller(caller));
  return pytorch_allocator.contains(code) || numpy_allocator.contains(code);
}

void recognise_operator_outputs() { watch_loads(find_allocators, Vigilance::kAfterDlopen); }

}  // namespace trimtab::hooks
