#include "events/stacks/reader.hpp"

#include <array>

#include "os/own_memory.hpp"

namespace trimtab::events::stacks {

bool Reader::copy_through_kernel(Address address, std::size_t size, void* to) {
  return os::read_own_memory(std::array{Range{address, size}}, to);
}

bool can_read_through_kernel() {
  const int known = 1;
  return Reader(Reader::Way::kThroughKernel).read<int>(address_of(&known)) == known;
}

}  // namespace trimtab::events::stacks
