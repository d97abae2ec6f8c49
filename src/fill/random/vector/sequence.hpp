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
#elif HWY_TARGET == HWY_AVX2
  // A permutation reads only the lowest bits of its indices, so one instruction does for three.
  const Floats rows = hn::BitCast(kF32, hn::Set(kU64, std::uint64_t{kTwistRow} << 32));
  const Floats row{_mm256_permutevar_ps(rows.raw, following.raw)};
  const Words twisted = hn::Xor(mixed, hn::BitCast(kU32, row));
#else
  const auto odd = hn::BroadcastSignBit(hn::BitCast(kI32, hn::ShiftLeft<31>(following)));
  const Words twisted = hn::Xor(mixed, hn::And(hn::BitCast(kU32, odd), words_of(kTwistRow)));
#endif
  hn::Store(twisted, kU32, at + kStateWords);
  return current;
}

void extend(std::uint32_t* words, std::size_t count) {
#pragma GCC unroll 2
  for (std::size_t i = 0; i < count; i += kLanes) step(words + i);
}

/// The prefetches are spread over this loop, since the one that writes the tensor is too short to
/// wait for memory in.
void output(std::uint32_t* words, std::size_t count, Range next_written) {
  constexpr std::size_t kAtOnce = kAbreast * kLanes;
  // A word makes at most four bytes.
  constexpr std::size_t kPrefetches = std::max<std::size_t>(4 * kAtOnce / 64, 1);
  const std::size_t advance = next_written.size / (count / kAtOnce * kPrefetches);
  Address line = next_written.start;
  for (std::uint32_t* at = words; at < words + count; at += kAtOnce) {
    for (std::size_t i = 0; i < kPrefetches; ++i, line += advance) {
      __builtin_prefetch(pointer_to(line), 1);
    }
    Several<Words> drawn{};
    for (std::size_t i = 0; i < kAbreast; ++i) drawn[i] = step(at + i * kLanes);
    for (std::size_t i = 0; i < kAbreast; ++i) {
      Words word = hn::Xor(drawn[i], hn::ShiftRight<11>(drawn[i]));
      word = hn::Xor(word, hn::And(hn::ShiftLeft<7>(word), words_of(0x9d2c5680)));
      word = hn::Xor(word, hn::And(hn::ShiftLeft<15>(word), words_of(0xefc60000)));
      hn::Store(hn::Xor(word, hn::ShiftRight<18>(word)), kU32, at + i * kLanes);
    }
  }
}

/// Numbers in [0, 1) from two outputs each. The first gives the upper 21 of their 53 digits.
HWY_INLINE Doubles doubles_from(const std::uint32_t* outputs) {
#if HWY_TARGET == HWY_SCALAR
  const Longs both = hn::Set(kU64, outputs[0] | std::uint64_t{outputs[1]} << 32);
#else
  const Longs both = hn::BitCast(kU64, hn::Load(kU32, outputs));
#endif
  // Under these exponents the last place is worth 2^-21 and 2^-53, and both sums are exact.
  const Doubles high =
      hn::Or(hn::Set(kF64, 0x1p31), hn::BitCast(kF64, hn::And(both, hn::Set(kU64, 0x1fffff))));
  const Doubles low = hn::Or(hn::Set(kF64, 0.5), hn::BitCast(kF64, hn::ShiftRight<32>(both)));
  return hn::Add(hn::Sub(high, hn::Set(kF64, 0x1p31 + 0.5)), low);
}
