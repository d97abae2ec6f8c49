// Text that came from a user or a program stays text: it cannot steer a terminal or a shell.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trimtab::cli {

/// Writes as \n, \t, \r or \xNN the bytes of control characters, of invisible and reordering
/// characters, and of what is not UTF-8. Each character of `also` gets a backslash before it.
std::string printable(std::string_view text, std::string_view also = "");

/// A printable line that bash and zsh read back as these words.
std::string shell_words(const std::vector<std::string>& words);

/// "512 B", "1.5 GiB".
std::string show_bytes(std::uint64_t bytes);

/// Writes "trimtab: MESSAGE" to standard error, as one printable line.
void say(std::string_view message);

/// Writes to standard output. Throws Error if that fails.
void print_result(std::string_view text);

}  // namespace trimtab::cli
