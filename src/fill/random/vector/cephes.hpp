// Part of kernels.cpp: the Cephes library's single-precision logarithm, sine and cosine, on the
// arguments that Box-Muller has. Each rounding is where GCC puts it in PyTorch's AVX2 build, so no
// step may be regrouped.

/// The highest power's coefficient comes first.
template <class... Rest>
HWY_INLINE Several<Floats> horner(const Several<Floats>& x, float first, Rest... rest) {
  Several<Floats> sum{};
  for (Floats& each : sum) each = floats(first);
#pragma GCC unroll 8
  for (const float coefficient : {rest...}) {
    for (std::size_t i = 0; i < kAbreast; ++i) sum[i] = fused(sum[i], x[i], floats(coefficient));
  }
  return sum;
}

/// For normal numbers up to 1.
HWY_INLINE Several<Floats> logarithms(const Several<Floats>& values) {
  // A value is 2^exponent * (1 + x), with 1 + x from sqrt(1/2) up to sqrt(2). All this is exact.
  const auto root_of_half = hn::BitCast(kI32, floats(0.707106781186547524F));
  Several<Floats> exponent{};
  Several<Floats> x{};
  for (std::size_t i = 0; i < kAbreast; ++i) {
    const auto above = hn::Sub(hn::BitCast(kI32, values[i]), root_of_half);
    exponent[i] = hn::ConvertTo(kF32, hn::ShiftRight<23>(above));
    const auto reduced = hn::Add(hn::And(above, hn::Set(kI32, 0x7fffff)), root_of_half);
    x[i] = hn::Sub(hn::BitCast(kF32, reduced), floats(1));
  }
  Several<Floats> sum = horner(x, 7.0376836292e-2F, -1.1514610310e-1F, 1.1676998740e-1F,
                               -1.2420140846e-1F, 1.4249322787e-1F, -1.6668057665e-1F,
                               2.0000714765e-1F, -2.4999993993e-1F, 3.3333331174e-1F);
  // ln 2 is split in two, and its small part goes in first.
  for (std::size_t i = 0; i < kAbreast; ++i) {
    const Floats square = hn::Mul(x[i], x[i]);
    sum[i] = fused(hn::Mul(sum[i], x[i]), square, hn::Mul(exponent[i], floats(-2.12194440e-4F)));
    sum[i] = hn::Add(x[i], fused(square, floats(-0.5F), sum[i]));
  }
  for (std::size_t i = 0; i < kAbreast; ++i) {
    sum[i] = fused(exponent[i], floats(355.0F / 512), sum[i]);
  }
  return sum;
}

struct Direction {
  Floats cosine;
  Floats sine;
};

/// An angle is given in 24 digits, as a part of a turn.
constexpr std::uint32_t kQuarterTurn = 1U << 22;

/// Turns a direction on by whole quarter turns.
HWY_INLINE Direction turned(Floats cosine, Floats sine, Words quarters) {
  // An odd number swaps the two. The sine is negative after two or three, and the cosine after one
  // or two.
  const auto odd = hn::BitCast(kI32, hn::ShiftLeft<9>(quarters));
  const auto sine_sign = hn::And(hn::BitCast(kI32, hn::ShiftLeft<8>(quarters)), hn::SignBit(kI32));
  const auto across = hn::BitCast(kI32, cosine);
  const auto up = hn::BitCast(kI32, sine);
  return {.cosine = hn::BitCast(
              kF32, hn::Xor(hn::IfNegativeThenElse(odd, up, across), hn::Xor(odd, sine_sign))),
          .sine = hn::BitCast(kF32, hn::Xor(hn::IfNegativeThenElse(odd, across, up), sine_sign))};
}

HWY_INLINE Several<Direction> directions_of(const Several<Words>& angles) {
  // Scaling by a power of two is exact, so it can join the next step.
  constexpr float kRadians = static_cast<float>(2 * std::numbers::pi) / (4 * kQuarterTurn);
  // The nearest whole number of quarter turns is taken off, with pi / 2 in three parts. Cephes
  // finds that number from the radians, and gets the same for each of the 2^24 angles.
  Several<Words> quarters{};
  Several<Floats> x{};
  for (std::size_t i = 0; i < kAbreast; ++i) {
    quarters[i] = hn::And(hn::Add(angles[i], words_of(kQuarterTurn / 2)), words_of(-kQuarterTurn));
    x[i] = hn::Mul(as_floats(angles[i]), floats(kRadians));
  }
  for (const float part : {-1.5703125F, -4.837512969970703125e-4F, -7.54978995489188216e-8F}) {
    for (std::size_t i = 0; i < kAbreast; ++i) {
      x[i] = fused(as_floats(quarters[i]), floats(part / kQuarterTurn), x[i]);
    }
  }
  Several<Floats> square{};
  for (std::size_t i = 0; i < kAbreast; ++i) square[i] = hn::Mul(x[i], x[i]);
  Several<Floats> sine = horner(square, -1.9515295891e-4F, 8.3321608736e-3F, -1.6666654611e-1F);
  for (std::size_t i = 0; i < kAbreast; ++i) {
    sine[i] = fused(hn::Mul(sine[i], square[i]), x[i], x[i]);
  }
  Several<Floats> cosine =
      horner(square, 2.443315711809948e-5F, -1.388731625493765e-3F, 4.166664568298827e-2F);
  for (std::size_t i = 0; i < kAbreast; ++i) {
    cosine[i] = fused(hn::Mul(cosine[i], square[i]), square[i], hn::Mul(square[i], floats(-0.5F)));
  }
  Several<Direction> directions{};
  for (std::size_t i = 0; i < kAbreast; ++i) {
    directions[i] = turned(hn::Add(cosine[i], floats(1)), sine[i], quarters[i]);
  }
  return directions;
}
