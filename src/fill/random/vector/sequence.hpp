// Part of kernels.cpp: the twister's words.

/// Writes the words that lie 624 places behind those at `at`, and returns those at `at`. The
/// nearest word that it reads was written 227 places earlier, so vectors need not go in order.
HWY_INLINE Words step(std::uint32_t* at) {
  const Words current = hn::Load(kU32, at);
  const Words following = hn::LoadU(kU32, at + 1);
  const Words joined = hn::Xor(following, hn::And(hn::Xor(current, following), words_of(1U << 31)));
  const Words mixed = hn::Xor(hn::ShiftRight<1>(joined), hn::LoadU(kU32, at + kMiddleWord));
#if HWY_TARGET == HWY_AVX3
  const Words twisted = hn::IfThenElse(hn::TestBit(following, words_of(1)),
                                       hn::Xor(mixed, words_of(kTwistRow)), mixed);
#else
  const auto odd = hn::BroadcastSignBit(hn::BitCast(kI32, hn::ShiftLeft<31>(following)));
  const Words twisted = hn::Xor(mixed, hn::And(hn::BitCast(kU32, odd), words_of(kTwistRow)));
#endif
  hn::Store(twisted, kU32, at + kStateWords);
  return current;
}

/// The generator's outputs at `at`.
HWY_INLINE Words draw(std::uint32_t* at) {
  Words word = step(at);
  word = hn::Xor(word, hn::ShiftRight<11>(word));
  word = hn::Xor(word, hn::And(hn::ShiftLeft<7>(word), words_of(0x9d2c5680)));
  word = hn::Xor(word, hn::And(hn::ShiftLeft<15>(word), words_of(0xefc60000)));
  return hn::Xor(word, hn::ShiftRight<18>(word));
}

/// The digits in `mask`, as whole numbers.
HWY_INLINE Floats digits_of_draw(Words word, Words mask) {
  return hn::ConvertTo(kF32, hn::BitCast(kI32, hn::And(word, mask)));
}

/// Numbers in [0, 1) from two outputs each. The first gives the upper 21 of their 53 digits.
HWY_INLINE Doubles draw_doubles(std::uint32_t* at) {
#if HWY_TARGET == HWY_SCALAR
  const std::uint64_t first = hn::GetLane(draw(at));
  const Longs both = hn::Set(kU64, first | std::uint64_t{hn::GetLane(draw(at + 1))} << 32);
#else
  const Longs both = hn::BitCast(kU64, draw(at));
#endif
  // Under these exponents the last place is worth 2^-21 and 2^-53, and both sums are exact.
  const Doubles high =
      hn::Or(hn::Set(kF64, 0x1p31), hn::BitCast(kF64, hn::And(both, hn::Set(kU64, 0x1fffff))));
  const Doubles low = hn::Or(hn::Set(kF64, 0.5), hn::BitCast(kF64, hn::ShiftRight<32>(both)));
  return hn::Add(hn::Sub(high, hn::Set(kF64, 0x1p31 + 0.5)), low);
}

void extend(std::uint32_t* words, std::size_t count) {
#pragma GCC unroll 2
  for (std::size_t i = 0; i < count; i += kLanes) step(words + i);
}

void output(std::uint32_t* words, std::size_t count, std::uint32_t* out) {
  for (std::size_t i = 0; i < count; i += kLanes) hn::StoreU(draw(words + i), kU32, out + i);
}
