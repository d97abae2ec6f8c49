// Part of kernels.cpp: jump-ahead. A step is linear over GF(2) and satisfies its characteristic
// polynomial. So if t^n leaves the remainder g, the window n places on is the sum of the windows
// i places on, for each term t^i of g.

constexpr std::size_t kLimbs = kDegree / 64;
using Polynomial = std::array<std::uint64_t, kLimbs>;

/// Over GF(2) a square has the same terms with their exponents doubled.
HWY_INLINE std::uint64_t spread_bits(std::uint64_t half) {
  half = (half | half << 16) & 0x0000ffff0000ffff;
  half = (half | half << 8) & 0x00ff00ff00ff00ff;
  half = (half | half << 4) & 0x0f0f0f0f0f0f0f0f;
  half = (half | half << 2) & 0x3333333333333333;
  return (half | half << 1) & 0x5555555555555555;
}

static_assert(std::ranges::max(kLowerTerms) + 64 * kLongLanes <= kDegree,
              "a vector of the quotient must depend only on higher ones");

/// Squares it, multiplies it by t^shift for a shift of 0 or 1, and takes the remainder.
void square_and_reduce(Polynomial& polynomial, unsigned shift) {
  alignas(64) std::array<std::uint64_t, 2 * kLimbs> product;
  for (std::size_t i = 0; i < kLimbs; ++i) {
    product[2 * i] = spread_bits(polynomial[i] & 0xffffffff) << shift;
    product[2 * i + 1] = spread_bits(polynomial[i] >> 32) << shift;
  }
  // Long division from the top. Each vector gathers what the quotient so far adds to it, which
  // needs loads only. The margins stay zero.
  constexpr std::size_t kMargin = 2 * kLongLanes;
  alignas(64) std::array<std::uint64_t, kMargin + kLimbs + kMargin> quotient{};
  for (std::size_t at = product.size(); at > 0;) {
    at -= kLongLanes;
    Longs sum = hn::Load(kU64, &product[at]);
    for (const std::size_t exponent : kLowerTerms) {
      const std::size_t from = kMargin + at - exponent / 64;  // It may wrap around.
      if (from - kLongLanes > kLimbs + kLongLanes) continue;
      const auto places = static_cast<int>(exponent % 64);
      const Longs below = hn::ShiftRight<1>(hn::LoadU(kU64, &quotient[from - 1]));
      sum = hn::Xor(sum, hn::Or(hn::ShiftLeftSame(hn::LoadU(kU64, &quotient[from]), places),
                                hn::ShiftRightSame(below, 63 - places)));
    }
    hn::StoreU(sum, kU64, at >= kLimbs ? &quotient[kMargin + at - kLimbs] : &polynomial[at]);
  }
}

/// The remainder of t^exponent.
void raise(Polynomial& power, std::uint64_t exponent) {
  int rest = 0;
  while (exponent >> rest >= kDegree) ++rest;
  power = {};
  power[(exponent >> rest) / 64] = std::uint64_t{1} << (exponent >> rest) % 64;
  while (rest-- > 0) square_and_reduce(power, exponent >> rest & 1);
}

/// Adds the windows that start at some of the first 624 places of `words` to `sum`.
void add_windows(const std::uint32_t* words, const std::uint16_t* starts, std::size_t count,
                 std::uint32_t* sum) {
  // 624 is 13 * 48, and 13 vectors fit in the registers of every instruction set.
  constexpr std::size_t kVectors = 13;
  for (std::size_t part = 0; part < kStateWords; part += kVectors * kLanes) {
    std::array<Words, kVectors> sums;
#pragma GCC unroll 13
    for (std::size_t i = 0; i < kVectors; ++i) sums[i] = hn::LoadU(kU32, sum + part + i * kLanes);
    for (std::size_t term = 0; term < count; ++term) {
      const std::uint32_t* const from = words + starts[term] + part;
#pragma GCC unroll 13
      for (std::size_t i = 0; i < kVectors; ++i) {
        sums[i] = hn::Xor(sums[i], hn::LoadU(kU32, from + i * kLanes));
      }
    }
#pragma GCC unroll 13
    for (std::size_t i = 0; i < kVectors; ++i) hn::StoreU(sums[i], kU32, sum + part + i * kLanes);
  }
}

void jump(std::uint32_t* window, std::uint64_t distance) {
  Polynomial power;
  raise(power, distance);
  alignas(64) std::array<std::uint32_t, 2 * kStateWords> words;
  std::memcpy(words.data(), window, sizeof words / 2);
  std::memset(window, 0, sizeof words / 2);
  for (std::size_t first = 0; first < kDegree; first += kStateWords) {
    std::array<std::uint16_t, kStateWords> starts;
    std::size_t count = 0;
    for (std::size_t i = 0; i < kStateWords; ++i) {
      starts[count] = static_cast<std::uint16_t>(i);
      count += power[(first + i) / 64] >> (first + i) % 64 & 1;
    }
    extend(words.data(), kStateWords);
    add_windows(words.data(), starts.data(), count, window);
    std::memcpy(words.data(), &words[kStateWords], sizeof words / 2);
  }
}
