// Part of kernels.cpp: from vectors of floats to the tensor.

/// A store that misses the cache holds up those of the twister, whose loads then wait for them. So
/// the lines are asked for this far ahead. Half and twice as far are about as fast.
constexpr std::size_t kPrefetchBytes = 2048;

/// Prefetching past the tensor's end is harmless.
template <std::size_t Bytes>
HWY_INLINE void prefetch_beyond(const void* out) {
  for (std::size_t line = 0; line < Bytes; line += 64) {
    __builtin_prefetch(pointer_to(address_of(out) + kPrefetchBytes + line), 1);
  }
}

/// A 16-bit value whose bits under `mask` are `upper` becomes `lower`. By default none does.
struct Wrap {
  std::uint16_t mask = 0;
  std::uint16_t upper = 1;
  std::uint16_t lower = 0;
};

/// Writes an even number of vectors, from element `index` of `out` on.
template <Dtype Type, std::size_t Count>
HWY_INLINE void store(const std::array<Floats, Count>& vectors, void* out, std::size_t index,
                      Wrap wrap = {}) {
  constexpr std::size_t kElements = Count * kLanes;
  if constexpr (Type == Dtype::kFloat32) {
    float* const to = static_cast<float*>(out) + index;
    prefetch_beyond<kElements * sizeof(float)>(to);
    for (std::size_t i = 0; i < Count; ++i) hn::StoreU(vectors[i], kF32, to + i * kLanes);
  } else {
    std::uint16_t* const to = static_cast<std::uint16_t*>(out) + index;
    prefetch_beyond<kElements * sizeof(std::uint16_t)>(to);
#if TRIMTAB_PORTABLE_LANES
    std::array<float, kElements> values{};
    for (std::size_t i = 0; i < Count; ++i) hn::StoreU(vectors[i], kF32, &values[i * kLanes]);
    for (std::size_t i = 0; i < kElements; ++i) {
      const std::uint16_t half = to_half(Type, values[i]);
      to[i] = (half & wrap.mask) == wrap.upper ? wrap.lower : half;
    }
#else
    const hn::ScalableTag<std::uint16_t> shorts;
    for (std::size_t i = 0; i < Count; i += 2) {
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
