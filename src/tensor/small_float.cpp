#include "tensor/small_float.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace trimtab::tensor {
namespace {

enum class Specials : std::uint8_t {
  kIeee,             // The top exponent holds the infinities and NaNs.
  kNanAtTop,         // Only the top code is a NaN.
  kNanForMinusZero,  // The code of -0 is the one NaN.
  kNone,
};

struct Format {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
};

Format format_of(std::uint8_t code) {
  switch (code) {
    case kDLBfloat:
      return {8, 7, 127, Specials::kIeee};
    case kDLFloat8_e3m4:
      return {3, 4, 3, Specials::kIeee};
    case kDLFloat8_e4m3:
      return {4, 3, 7, Specials::kIeee};
    case kDLFloat8_e4m3b11fnuz:
      return {4, 3, 11, Specials::kNanForMinusZero};
    case kDLFloat8_e4m3fn:
      return {4, 3, 7, Specials::kNanAtTop};
    case kDLFloat8_e4m3fnuz:
      return {4, 3, 8, Specials::kNanForMinusZero};
    case kDLFloat8_e5m2:
      return {5, 2, 15, Specials::kIeee};
    case kDLFloat8_e5m2fnuz:
      return {5, 2, 16, Specials::kNanForMinusZero};
    case kDLFloat6_e2m3fn:
      return {2, 3, 1, Specials::kNone};
    case kDLFloat6_e3m2fn:
      return {3, 2, 3, Specials::kNone};
    case kDLFloat4_e2m1fn:
      return {2, 1, 1, Specials::kNone};
    default:
      return {5, 10, 15, Specials::kIeee};
  }
}

constexpr int kDoubleMantissa = 52;
constexpr int kDoubleBias = 1023;

// A magnitude as the code just below it, and what is left over, where 2^63 is half a step. Codes
// count the format's numbers in order, so adding one carries from the mantissa into the exponent.
struct Split {
  std::uint64_t code;
  std::uint64_t rest;
};

Split split(const Format& format, double magnitude) {
  const auto bits = std::bit_cast<std::uint64_t>(magnitude);
  const int exponent = static_cast<int>(bits >> kDoubleMantissa) - kDoubleBias + format.bias;
  const int dropped = kDoubleMantissa - format.mantissa_bits + std::max(1 - exponent, 0);
  if (dropped >= 64) return {0, 0};
  constexpr std::uint64_t kLeadingOne = std::uint64_t{1} << kDoubleMantissa;
  const std::uint64_t significand = (bits & (kLeadingOne - 1)) | kLeadingOne;
  const auto binades = static_cast<std::uint64_t>(std::max(exponent - 1, 0));
  return {(binades << format.mantissa_bits) + (significand >> dropped),
          significand << (64 - dropped)};
}

// Powers of two with no sign and no zero. As in PyTorch, a tie goes up, and 0 becomes the least.
std::optional<std::uint16_t> encode_power_of_two(double value) {
  if (std::isnan(value)) return 0xFF;
  if (value < 0 || value > 0x1p127) return std::nullopt;
  if (value <= 0x1p-127) return 0;
  constexpr std::uint64_t kHalf = std::uint64_t{1} << (kDoubleMantissa - 1);
  const std::uint64_t exponent = (std::bit_cast<std::uint64_t>(value) + kHalf) >> kDoubleMantissa;
  return static_cast<std::uint16_t>(exponent - kDoubleBias + 127);
}

}  // namespace

std::optional<std::uint16_t> encode_small_float(std::uint8_t code, double value) {
  if (code == kDLFloat8_e8m0fnu) return encode_power_of_two(value);
  const Format format = format_of(code);
  const unsigned sign_bit = 1U << (format.exponent_bits + format.mantissa_bits);
  const unsigned sign = std::signbit(value) ? sign_bit : 0;
  const unsigned infinity = sign_bit - (1U << format.mantissa_bits);
  const auto result = [](std::uint64_t bits) { return static_cast<std::uint16_t>(bits); };

  unsigned largest = sign_bit - 1;
  switch (format.specials) {
    case Specials::kIeee:
      if (std::isnan(value)) return result(sign | infinity | 1U << (format.mantissa_bits - 1));
      if (std::isinf(value)) return result(sign | infinity);
      largest = infinity - 1;
      break;
    case Specials::kNanAtTop:
      if (std::isnan(value)) return result(sign | largest);
      --largest;
      break;
    case Specials::kNanForMinusZero:
      if (std::isnan(value)) return result(sign_bit);
      break;
    case Specials::kNone:
      break;
  }

  // Infinities and NaNs have the largest exponent of all, so those that are left fail here too.
  Split parts = split(format, std::fabs(value));
  if (parts.code + (parts.rest != 0 ? 1 : 0) > largest) return std::nullopt;

  constexpr std::uint64_t kHalf = std::uint64_t{1} << 63;
  if (parts.rest > kHalf || (parts.rest == kHalf && parts.code % 2 == 1)) ++parts.code;
  if (parts.code == 0 && format.specials == Specials::kNanForMinusZero) return 0;
  return result(sign | parts.code);
}

}  // namespace trimtab::tensor
