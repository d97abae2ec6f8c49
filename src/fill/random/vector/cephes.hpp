// Part of kernels.cpp: the Cephes library's single-precision logarithm, sine and cosine, on the
// arguments that Box-Muller has. Each rounding is where GCC puts it in PyTorch's AVX2 build, so no
// step may be regrouped.

/// The highest power's coefficient comes first.
template <class... Rest>
HWY_INLINE Floats horner(Floats x, float first, Rest... rest) {
  Floats sum = floats(first);
  ((sum = fused(sum, x, floats(rest))), ...);
  return sum;
}

/// For normal numbers up to 1.
HWY_INLINE Floats logarithm(Floats value) {
  // The value is 2^exponent * (1 + x), with 1 + x from sqrt(1/2) up to sqrt(2). All this is exact.
  constexpr auto kRootOfHalf = std::bit_cast<std::int32_t>(0.707106781186547524F);
  const auto above = hn::Sub(hn::BitCast(kI32, value), hn::Set(kI32, kRootOfHalf));
  const Floats exponent = hn::ConvertTo(kF32, hn::ShiftRight<23>(above));
  const auto reduced = hn::Add(hn::And(above, hn::Set(kI32, 0x7fffff)), hn::Set(kI32, kRootOfHalf));
  const Floats x = hn::Sub(hn::BitCast(kF32, reduced), floats(1));

  const Floats square = hn::Mul(x, x);
  const Floats series = horner(x, 7.0376836292e-2F, -1.1514610310e-1F, 1.1676998740e-1F,
                               -1.2420140846e-1F, 1.4249322787e-1F, -1.6668057665e-1F,
                               2.0000714765e-1F, -2.4999993993e-1F, 3.3333331174e-1F);
  // ln 2 is split in two, and its small part goes in first.
  Floats sum = fused(hn::Mul(series, x), square, hn::Mul(exponent, floats(-2.12194440e-4F)));
  sum = hn::Add(x, fused(square, floats(-0.5F), sum));
  return fused(exponent, floats(0.693359375F), sum);
}

struct Direction {
  Floats cosine;
  Floats sine;
};

/// For angles from 0 to 2 pi.
HWY_INLINE Direction direction_of(Floats angle) {
  // The nearest even number of eighths of a turn, and what is left after them.
  const auto whole =
      hn::BitCast(kU32, hn::ConvertTo(kI32, hn::Mul(angle, floats(1.27323954473516F))));
  const Words eighths = hn::And(hn::Add(whole, words_of(1)), words_of(~1U));
  const Floats turned = hn::ConvertTo(kF32, hn::BitCast(kI32, eighths));
  Floats x = fused(turned, floats(-0.78515625F), angle);
  x = fused(turned, floats(-2.4187564849853515625e-4F), x);
  x = fused(turned, floats(-3.77489497744594108e-8F), x);

  const Floats square = hn::Mul(x, x);
  const Floats even =
      horner(square, 2.443315711809948e-5F, -1.388731625493765e-3F, 4.166664568298827e-2F);
  const Floats odd = horner(square, -1.9515295891e-4F, 8.3321608736e-3F, -1.6666654611e-1F);
  const Floats cosine =
      hn::Add(fused(hn::Mul(even, square), square, hn::Mul(square, floats(-0.5F))), floats(1));
  const Floats sine = fused(hn::Mul(odd, square), x, x);

  // An odd number of quarter turns swaps the two. The sine is negative after two or three, and the
  // cosine after one or two.
  const auto swapped = hn::RebindMask(kF32, hn::TestBit(eighths, words_of(2)));
  const Words quarters_on_top = hn::ShiftLeft<29>(eighths);
  const Floats sine_sign = hn::BitCast(kF32, quarters_on_top);
  const Floats cosine_sign = hn::BitCast(kF32, hn::Add(quarters_on_top, words_of(1U << 30)));
  return {
      .cosine = hn::Xor(hn::IfThenElse(swapped, sine, cosine), hn::And(cosine_sign, floats(-0.0F))),
      .sine = hn::Xor(hn::IfThenElse(swapped, cosine, sine), hn::And(sine_sign, floats(-0.0F)))};
}
