#pragma once

#include "os/text.hpp"

namespace trimtab::hooks {

/// Patches `heap_hooks()` into the listed libraries, now and whenever one is loaded later.
/// The caller has seen to it that the preloaded library is not serving this process.
void patch_libraries();

/// Appends a JSON object with a member for each listed library that is loaded ("pytorch", "numpy",
/// "onnxruntime"): "covered", or a sentence that says why it is not. `preloaded` says that the
/// interposed malloc serves the process, so that nothing needs patching.
void describe_libraries(os::Text& json, bool preloaded);

}  // namespace trimtab::hooks
