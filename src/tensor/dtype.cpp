#include "tensor/dtype.hpp"

#include <array>

namespace trimtab::tensor {
namespace {

// The names are arrays, since the loader would have to relocate pointers in every process.
struct Named {
  std::uint8_t code;
  std::uint8_t bits;
  char name[20];
};

constexpr Named kNames[] = {
    {kDLBool, 8, "bool"},
    {kDLInt, 8, "int8"},
    {kDLInt, 16, "int16"},
    {kDLInt, 32, "int32"},
    {kDLInt, 64, "int64"},
    {kDLUInt, 8, "uint8"},
    {kDLUInt, 16, "uint16"},
    {kDLUInt, 32, "uint32"},
    {kDLUInt, 64, "uint64"},
    {kDLFloat, 16, "float16"},
    {kDLFloat, 32, "float32"},
    {kDLFloat, 64, "float64"},
    {kDLBfloat, 16, "bfloat16"},
    {kDLComplex, 32, "complex32"},
    {kDLComplex, 64, "complex64"},
    {kDLComplex, 128, "complex128"},
    {kBcomplexCode, 32, "bcomplex32"},
    {kDLFloat8_e3m4, 8, "float8_e3m4"},
    {kDLFloat8_e4m3, 8, "float8_e4m3"},
    {kDLFloat8_e4m3b11fnuz, 8, "float8_e4m3b11fnuz"},
    {kDLFloat8_e4m3fn, 8, "float8_e4m3fn"},
    {kDLFloat8_e4m3fnuz, 8, "float8_e4m3fnuz"},
    {kDLFloat8_e5m2, 8, "float8_e5m2"},
    {kDLFloat8_e5m2fnuz, 8, "float8_e5m2fnuz"},
    {kDLFloat8_e8m0fnu, 8, "float8_e8m0fnu"},
    {kDLFloat6_e2m3fn, 6, "float6_e2m3fn"},
    {kDLFloat6_e3m2fn, 6, "float6_e3m2fn"},
    {kDLFloat4_e2m1fn, 4, "float4_e2m1fn"},
};

// For each code, a bit for each of its widths, which are even and at most 128.
constexpr auto kWidths = [] {
  std::array<std::uint64_t, kBcomplexCode + 1> widths{};
  for (const Named& named : kNames) widths[named.code] |= std::uint64_t{1} << (named.bits / 2 - 1);
  return widths;
}();

}  // namespace

bool is_known(DLDataType dtype) {
  const unsigned place = dtype.bits / 2U - 1;
  return dtype.code < kWidths.size() && dtype.bits % 2 == 0 && place < 64 &&
         (kWidths[dtype.code] >> place & 1) != 0;
}

std::string_view lane_name(DLDataType dtype) {
  for (const Named& named : kNames) {
    if (named.code == dtype.code && named.bits == dtype.bits) return named.name;
  }
  return {};
}

}  // namespace trimtab::tensor
