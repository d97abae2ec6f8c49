#pragma once

#include <string_view>

namespace trimtab::hooks {

/// Adds a JSON object to the list of processes in a statistics file, which stays one JSON document
/// however many processes add to it. A file that holds anything else is left as it is, with a
/// message.
void append_to_stats_file(const char* path, std::string_view object);

}  // namespace trimtab::hooks
