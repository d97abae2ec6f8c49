// Reading and changing an import slot while other threads call through it.
#pragma once

#include "os/elf_object.hpp"

namespace trimtab::os {

Address read_pointer(Address place);

/// Stores `value` if the word, which is writable, still holds `expected`.
bool exchange_pointer(Address place, Address expected, Address value);

/// The same for a slot of `object`. A page that the loader has made read-only is writable for the
/// moment of the store. Calls must not overlap, which `with_loaded_objects` sees to.
bool exchange_slot(const ElfObject& object, Address place, Address expected, Address value);

}  // namespace trimtab::os
