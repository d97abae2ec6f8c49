#pragma once

#include "cli/arguments.hpp"
#include "cli/error.hpp"

namespace trimtab::cli {

/// Runs the command with and without Trimtab, in turn, and prints the report.
Outcome compare(const CompareOptions& options);

}  // namespace trimtab::cli
