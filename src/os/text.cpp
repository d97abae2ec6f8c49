#include "os/text.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "os/sandbox.hpp"
#include "os/system.hpp"
#include "os/write.hpp"

namespace trimtab::os {
namespace {

Text& append_digits(Text& text, std::uint64_t number, unsigned base) {
  std::array<char, 20> digits{};
  std::size_t first = digits.size();
  do {
    digits[--first] = "0123456789abcdef"[number % base];
    number /= base;
  } while (number != 0);
  return text << std::string_view(&digits[first], digits.size() - first);
}

}  // namespace

Text::Text(char* buffer, std::size_t capacity) : buffer_(buffer), capacity_(capacity) {
  if (capacity_ > 0) buffer_[0] = '\0';
}

Text& Text::operator<<(std::string_view text) {
  if (length_ + 1 < capacity_) {
    const std::size_t count = std::min(text.size(), capacity_ - 1 - length_);
    *std::copy_n(text.begin(), count, buffer_ + length_) = '\0';
  }
  length_ += text.size();
  return *this;
}

Text& Text::operator<<(std::uint64_t number) { return append_digits(*this, number, 10); }

Text& Text::hex(Address address) { return append_digits(*this << "0x", address, 16); }

Text& Text::bytes(std::uint64_t count) {
  if (count < kKiB) return *this << count << " B";
  constexpr std::array<std::string_view, 6> kUnits{" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  std::size_t unit = 0;
  for (; count >= kMiB; count /= kKiB) ++unit;
  const std::uint64_t tenths = (count * 10 + kKiB / 2) / kKiB;
  return *this << tenths / 10 << "." << tenths % 10 << kUnits[unit];
}

std::string_view Text::view() const {
  return {buffer_, capacity_ == 0 ? 0 : std::min(length_, capacity_ - 1)};
}

void warn(std::string_view message) {
  if (is_sandboxed()) return;
  const KeptErrno kept;
  std::array<char, 512> buffer{};
  Text line(buffer.data(), buffer.size());
  line << "trimtab: " << message;
  const std::size_t length = line.view().size();
  buffer[length] = '\n';
  write_all(STDERR_FILENO, {buffer.data(), length + 1});
}

}  // namespace trimtab::os
