// Part of kernels.cpp: powers of t, modulo the characteristic polynomial.

constexpr std::size_t kLimbs = kDegree / 64;
/// The lowest term is the lowest bit. A spare limb lets any eight bytes be read at once.
using Polynomial = std::array<std::uint64_t, kLimbs + 1>;

static_assert(std::endian::native == std::endian::little);
static_assert(kLowerTerms.back() + 8 + 64 * kLongLanes <= kDegree,
              "a vector of the quotient must depend only on higher ones");

/// Over GF(2) a square has the same terms with their exponents doubled.
HWY_INLINE std::uint64_t spread_bits(std::uint64_t half) {
  half = (half | half << 16) & 0x0000ffff0000ffff;
  half = (half | half << 8) & 0x00ff00ff00ff00ff;
  half = (half | half << 4) & 0x0f0f0f0f0f0f0f0f;
  half = (half | half << 2) & 0x3333333333333333;
  return (half | half << 1) & 0x5555555555555555;
}

/// The quotient of a long division, kept in eight copies that are shifted down by 0 to 7 bits. Its
/// product with any term is then one load from a byte's address.
class Quotient {
 public:
  /// Vectors come from the top down.
  HWY_INLINE void set(std::size_t limb, Longs value) {
    hn::Store(value, kU64, &limbs_[kMargin + limb]);
    shift(kMargin + limb);
    if (limb == 0) shift(kMargin - kLongLanes);
  }

  /// One vector of its product with one of `kLowerTerms`, which must reach that far.
  [[nodiscard]] HWY_INLINE Longs times(std::size_t term, std::size_t limb) const {
    const std::ptrdiff_t byte = kBytes[term] + static_cast<std::ptrdiff_t>(8 * limb);
    const auto* const from = reinterpret_cast<const std::uint8_t*>(limbs_.data()) + byte;
#if HWY_TARGET == HWY_SCALAR
    std::uint64_t value = 0;
    std::memcpy(&value, from, sizeof value);
    return hn::Set(kU64, value);
#else
    return hn::BitCast(kU64, hn::LoadU(hn::ScalableTag<std::uint8_t>(), from));
#endif
  }

 private:
  static constexpr std::size_t kMargin = 2 * kLongLanes;
  static constexpr std::size_t kRow = kMargin + kLimbs + kMargin;

  /// Where each term's product starts.
  static constexpr auto kBytes = [] {
    std::array<std::int16_t, kLowerTerms.size()> bytes{};
    std::ranges::transform(kLowerTerms, bytes.begin(), [](std::size_t exponent) {
      return static_cast<std::int16_t>((-exponent % 8 * kRow + kMargin) * 8 - (exponent + 7) / 8);
    });
    return bytes;
  }();

  HWY_INLINE void shift(std::size_t at) {
    const Longs own = hn::Load(kU64, &limbs_[at]);
    const Longs above = hn::LoadU(kU64, &limbs_[at + 1]);
    for (int places = 1; places < 8; ++places) {
      hn::Store(hn::Or(hn::ShiftRightSame(own, places), hn::ShiftLeftSame(above, 64 - places)),
                kU64, &limbs_[places * kRow + at]);
    }
  }

  alignas(64) std::array<std::uint64_t, 8 * kRow> limbs_{};
};

/// Squares it, multiplies it by t^shift for a shift of 0 or 1, and takes the remainder.
void square_and_reduce(Polynomial& polynomial, unsigned shift, Quotient& quotient) {
  alignas(64) std::array<std::uint64_t, 2 * kLimbs> product;
  for (std::size_t i = 0; i < kLimbs; ++i) {
    product[2 * i] = spread_bits(polynomial[i] & 0xffffffff) << shift;
    product[2 * i + 1] = spread_bits(polynomial[i] >> 32) << shift;
  }
  // Each vector gathers what the quotient so far adds to it, by the terms that reach it.
  std::size_t first = kLowerTerms.size();
  std::size_t last = first;
  for (std::size_t limb = product.size(); limb > 0;) {
    limb -= kLongLanes;
    while (first > 0 && kLowerTerms[first - 1] + kDegree > 64 * limb) --first;
    while (last > first && kLowerTerms[last - 1] >= 64 * (limb + kLongLanes)) --last;
    Longs sum = hn::Load(kU64, &product[limb]);
#pragma GCC unroll 4
    for (std::size_t term = first; term < last; ++term) {
      sum = hn::Xor(sum, quotient.times(term, limb));
    }
    if (limb >= kLimbs) {
      quotient.set(limb - kLimbs, sum);
    } else {
      hn::StoreU(sum, kU64, &polynomial[limb]);
    }
  }
}

/// The remainder of t^exponent.
void raise(Polynomial& power, std::uint64_t exponent) {
  int rest = 0;
  while (exponent >> rest >= kDegree) ++rest;
  power = {};
  power[(exponent >> rest) / 64] = std::uint64_t{1} << (exponent >> rest) % 64;
  Quotient quotient;
  while (rest-- > 0) square_and_reduce(power, exponent >> rest & 1, quotient);
}
