#pragma once

#include "cli/arguments.hpp"

namespace trimtab::cli {

/// Becomes the script that compiles the adapter for libtorch. Throws Error if it cannot.
[[noreturn]] void build_torch(const BuildTorchOptions& options);

}  // namespace trimtab::cli
