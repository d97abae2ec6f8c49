#pragma once

#include "cli/arguments.hpp"

namespace trimtab::cli {

/// Becomes the command, with Trimtab preloaded, or throws Error.
///
/// The command inherits signals, descriptors and limits as they came, so nothing on the way here
/// may change them.
[[noreturn]] void run(const RunOptions& options);

}  // namespace trimtab::cli
