// Tells the outputs of tensor operators, which are written in full, from the blocks that a program
// asks for itself and may read first.
#pragma once

namespace trimtab::hooks {

/// Whether the large block that this thread asks for now, from the code at `caller`, is the output
/// of a tensor operator. It runs inside malloc. False is always safe.
bool is_operator_output(const void* caller);

/// Call it where the heap is turned on.
void recognise_operator_outputs();

}  // namespace trimtab::hooks
