// Part of kernels.cpp: from vectors of floats to the tensor.

/// A 16-bit value whose bits under `mask` are `upper` becomes `lower`. By default none does.
struct Wrap {
  std::uint16_t mask = 0;
  std::uint16_t upper = 1;
  std::uint16_t lower = 0;
};

/// Writes the vectors from element `index` of `out` on.
template <Dtype Type>
HWY_INLINE void store(const Several<Floats>& vectors, void* out, std::size_t index,
                      Wrap wrap = {}) {
  if constexpr (Type == Dtype::kFloat32) {
    float* const to = static_cast<float*>(out) + index;
    for (std::size_t i = 0; i < kAbreast; ++i) hn::StoreU(vectors[i], kF32, to + i * kLanes);
  } else {
    std::uint16_t* const to = static_cast<std::uint16_t*>(out) + index;
#if TRIMTAB_PORTABLE_LANES
    constexpr std::size_t kElements = kAbreast * kLanes;
    std::array<float, kElements> values{};
    for (std::size_t i = 0; i < kAbreast; ++i) hn::StoreU(vectors[i], kF32, &values[i * kLanes]);
    for (std::size_t i = 0; i < kElements; ++i) {
      const std::uint16_t half = to_half(Type, values[i]);
      to[i] = (half & wrap.mask) == wrap.upper ? wrap.lower : half;
    }
#else
    const hn::ScalableTag<std::uint16_t> shorts;
    for (std::size_t i = 0; i < kAbreast; i += 2) {
      auto halves = hn::Zero(shorts);
      if constexpr (Type == Dtype::kBfloat16) {
        halves = hn::ConcatOdd(shorts, hn::BitCast(shorts, with_bfloat16_on_top(vectors[i + 1])),
                               hn::BitCast(shorts, with_bfloat16_on_top(vectors[i])));
      } else {
        const hn::Rebind<hwy::float16_t, hn::ScalableTag<float> > narrow;
        const hn::Rebind<std::uint16_t, hn::ScalableTag<float> > bits;
        halves = hn::Combine(shorts, hn::BitCast(bits, hn::DemoteTo(narrow, vectors[i + 1])),
                             hn::BitCast(bits, hn::DemoteTo(narrow, vectors[i])));
      }
      const auto at_upper =
          hn::Eq(hn::And(halves, hn::Set(shorts, wrap.mask)), hn::Set(shorts, wrap.upper));
      hn::StoreU(hn::IfThenElse(at_upper, hn::Set(shorts, wrap.lower), halves), shorts,
                 to + i * kLanes);
    }
#endif
  }
}
