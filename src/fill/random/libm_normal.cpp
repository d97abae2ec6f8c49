#include "fill/random/libm_normal.hpp"

#include <numbers>

#include "fill/random/halves.hpp"

namespace trimtab::fill::random {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

float float_from(std::uint32_t output) { return static_cast<float>(output & 0xffffff) * 0x1p-24F; }

double double_from(const std::uint32_t* outputs) {
  const std::int64_t digits = std::int64_t{outputs[0] & 0x1fffff} << 32 | outputs[1];
  return static_cast<double>(digits) * 0x1p-53;
}

template <class Number>
void store(const Recipe& recipe, Number sample, void* out, std::size_t index) {
  const auto scale = static_cast<Number>(recipe.scale);
  const auto offset = static_cast<Number>(recipe.offset);
  const Number value =
      recipe.fused ? recipe.math->fused(sample, scale, offset) : sample * scale + offset;
  if (recipe.dtype == Dtype::kFloat64) {
    static_cast<double*>(out)[index] = value;
  } else if (recipe.dtype == Dtype::kFloat32) {
    static_cast<float*>(out)[index] = static_cast<float>(value);
  } else {
    static_cast<std::uint16_t*>(out)[index] = to_half(recipe.dtype, static_cast<float>(value));
  }
}

}  // namespace

void libm_blocks(const Recipe& recipe, const std::uint32_t* outputs, std::size_t count, void* out) {
  constexpr std::size_t kApart = kNormalBlock / 2;
  const Libm& math = *recipe.math;
  for (std::size_t pair = 0; pair < count / 2; ++pair) {
    const std::size_t i = pair + pair / kApart * kApart;
    if (recipe.dtype == Dtype::kFloat64) {
      const double radius = __builtin_sqrt(-2 * math.log(1 - double_from(outputs + 2 * i)));
      double sine = 0;
      double cosine = 0;
      math.sincos(kTurn * double_from(outputs + 2 * (i + kApart)), &sine, &cosine);
      store(recipe, radius * cosine, out, i);
      store(recipe, radius * sine, out, i + kApart);
    } else {
      const float radius = __builtin_sqrtf(-2 * math.logf(1 - float_from(outputs[i])));
      float sine = 0;
      float cosine = 0;
      math.sincosf(static_cast<float>(kTurn * float_from(outputs[i + kApart])), &sine, &cosine);
      store(recipe, radius * cosine, out, i);
      store(recipe, radius * sine, out, i + kApart);
    }
  }
}

NormalPair normal_pair(const Libm& math, const std::uint32_t* outputs) {
  const double radius = __builtin_sqrt(-2 * math.log1p(-double_from(outputs + 2)));
  double sine = 0;
  double cosine = 0;
  math.sincos(kTurn * double_from(outputs), &sine, &cosine);
  return {.first = radius * cosine, .second = radius * sine};
}

void store_sample(const Recipe& recipe, double sample, void* out, std::size_t index) {
  store(recipe, sample, out, index);
}

void libm_pairs(const Recipe& recipe, const std::uint32_t* outputs, std::size_t count, void* out) {
  for (std::size_t i = 0; i < count; i += 2) {
    const NormalPair pair = normal_pair(*recipe.math, outputs + 2 * i);
    store(recipe, pair.first, out, i);
    store(recipe, pair.second, out, i + 1);
  }
}

void fill_tables(const Recipe& recipe, HalfTables& tables) {
  const auto round = [&](float value) { return round_to(recipe.dtype, value); };
  const std::size_t size = std::size_t{1} << recipe.digits;
  for (std::size_t i = 0; i < size; ++i) {
    const float fraction = static_cast<float>(i) / static_cast<float>(size);
    tables.radius[i] = round(__builtin_sqrtf(-2 * round(recipe.math->logf(1 - fraction))));
    float sine = 0;
    float cosine = 0;
    recipe.math->sincosf(round(static_cast<float>(kTurn * fraction)), &sine, &cosine);
    tables.cosine[i] = round(cosine);
    tables.sine[i] = round(sine);
  }
}

}  // namespace trimtab::fill::random
