// Part of kernels.cpp: the vector types, and arithmetic that rounds alike in every instruction set.

namespace hn = hwy::HWY_NAMESPACE;

// Highway's portable targets round MulAdd twice, and truncate to float16.
#undef TRIMTAB_PORTABLE_LANES
#define TRIMTAB_PORTABLE_LANES (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128)

constexpr hn::ScalableTag<float> kF32;
constexpr hn::ScalableTag<double> kF64;
constexpr hn::ScalableTag<std::int32_t> kI32;
constexpr hn::ScalableTag<std::uint32_t> kU32;
constexpr hn::ScalableTag<std::uint64_t> kU64;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Doubles = hn::Vec<hn::ScalableTag<double>>;
using Words = hn::Vec<hn::ScalableTag<std::uint32_t>>;
using Longs = hn::Vec<hn::ScalableTag<std::uint64_t>>;

constexpr std::size_t kLanes = hn::MaxLanes(kF32);
constexpr std::size_t kLongLanes = hn::MaxLanes(kF64);

/// The processor looks only about 60 vector instructions ahead, and most here wait for the one
/// before. So long chains are computed for this many vectors side by side. More would not fit in
/// AVX2's registers.
///
/// Initialise it with braces. The array's own constructor is compiled for no instruction set, and
/// on AArch64 cannot call those of the vectors.
constexpr std::size_t kAbreast = 4;
template <class Vector>
using Several = std::array<Vector, kAbreast>;

HWY_INLINE Floats floats(float value) { return hn::Set(kF32, value); }
HWY_INLINE Words words_of(std::uint32_t value) { return hn::Set(kU32, value); }

/// For whole numbers below 2^31.
HWY_INLINE Floats as_floats(Words numbers) {
  return hn::ConvertTo(kF32, hn::BitCast(kI32, numbers));
}

/// `a * b + c`, rounded once.
template <class Vector>
HWY_INLINE Vector fused(Vector a, Vector b, Vector c) {
#if TRIMTAB_PORTABLE_LANES
  const hn::DFromV<Vector> tag;
  using Lane = hn::TFromV<Vector>;
  std::array<std::array<Lane, kLanes>, 3> lanes{};
  hn::StoreU(a, tag, lanes[0].data());
  hn::StoreU(b, tag, lanes[1].data());
  hn::StoreU(c, tag, lanes[2].data());
  for (std::size_t i = 0; i < hn::Lanes(tag); ++i) {
    lanes[0][i] = libm()->fused(lanes[0][i], lanes[1][i], lanes[2][i]);
  }
  return hn::LoadU(tag, lanes[0].data());
#else
  return hn::MulAdd(a, b, c);
#endif
}

template <bool Fused, class Vector>
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
  if constexpr (Fused) return fused(a, b, c);
  return hn::Add(hn::Mul(a, b), c);
}

/// The upper half of each lane is the nearest bfloat16. Highway 1.0's own conversion truncates.
HWY_INLINE Words with_bfloat16_on_top(Floats values) {
  const Words bits = hn::BitCast(kU32, values);
  const Words down = hn::Add(bits, words_of(0x7fff));
#if HWY_TARGET == HWY_AVX3
  // A test and a masked addition are one instruction fewer.
  return hn::IfThenElse(hn::TestBit(bits, words_of(0x10000)), hn::Add(bits, words_of(0x8000)),
                        down);
#else
  return hn::Add(down, hn::And(hn::ShiftRight<16>(bits), words_of(1)));
#endif
}

/// To the nearest number of a 16-bit type.
template <Dtype Type>
HWY_INLINE Floats rounded(Floats values) {
  if constexpr (Type == Dtype::kBfloat16) {
    return hn::BitCast(kF32, hn::And(with_bfloat16_on_top(values), words_of(0xffff0000)));
  } else {
#if TRIMTAB_PORTABLE_LANES
    std::array<float, kLanes> lanes{};
    hn::StoreU(values, kF32, lanes.data());
    for (float& lane : lanes) lane = round_to(Type, lane);
    return hn::LoadU(kF32, lanes.data());
#else
    const hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> halves;
    return hn::PromoteTo(kF32, hn::DemoteTo(halves, values));
#endif
  }
}
