// Whole files and their names. Nothing here throws for a failed system call.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trimtab::kernels::disk {

/// Of a header or an entry, each of which is read into memory whole.
inline constexpr std::size_t kLargestFile = std::size_t{256} << 20;

/// Nothing unless it is a regular file of at most `kLargestFile` that reads to its end.
std::optional<std::string> read_whole(int file, const struct stat& status);

/// The names in an open folder, without "." and "..".
std::vector<std::string> names_in(int folder);

/// A regular file's size and time of change. Empty if there is none.
std::string stamp_of(const std::string& path);

/// With a question mark for each byte that could steer a terminal.
std::string plain_text(std::string text);

}  // namespace trimtab::kernels::disk
