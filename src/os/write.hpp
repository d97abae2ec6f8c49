// Trimtab's own writes, which must not end the program that they are made in.
#pragma once

#include <string_view>

namespace trimtab::os {

/// False, with errno, if it could not write all. Past `ulimit -f` or into a pipe that nobody reads,
/// it fails without SIGXFSZ or SIGPIPE. It is no point of cancellation.
bool write_all(int descriptor, std::string_view bytes);

}  // namespace trimtab::os
