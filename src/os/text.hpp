#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "os/units.hpp"

namespace trimtab::os {

/// Builds text in a caller's buffer without allocating. What does not fit is counted and dropped,
/// and the buffer always ends with a NUL.
class Text {
 public:
  Text(char* buffer, std::size_t capacity);

  Text& operator<<(std::string_view text);
  Text& operator<<(std::uint64_t number);
  Text& hex(Address address);
  /// As people read it: "512 B", "1.5 GiB".
  Text& bytes(std::uint64_t count);

  /// The length that it would have with room for everything.
  [[nodiscard]] std::size_t length() const { return length_; }
  [[nodiscard]] std::string_view view() const;

 private:
  char* buffer_;
  std::size_t capacity_;
  std::size_t length_ = 0;
};

/// Writes "trimtab: MESSAGE" as one line to standard error, where that can do no harm.
void warn(std::string_view message);

}  // namespace trimtab::os
