// Puts the OpenMP hooks in, once PyTorch is loaded, and says what they have done.
#pragma once

#include "os/text.hpp"

namespace trimtab::hooks::openmp {

/// Does nothing if TRIMTAB_NO_THREADS is set.
void attach();

/// Appends a JSON object.
void describe_counters(os::Text& json);

/// Appends members of `covered`, each after a comma, if PyTorch is loaded.
void describe_coverage(os::Text& json);

}  // namespace trimtab::hooks::openmp
