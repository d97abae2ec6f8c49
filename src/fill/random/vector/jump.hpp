// Part of kernels.cpp: jump-ahead. A step is linear over GF(2) and satisfies its characteristic
// polynomial. So if t^n leaves the remainder g, the window n places on is the sum of the windows
// i places on, for each term t^i of g.

/// Two windows, and room for a vector that is read past them.
constexpr std::size_t kSpan = 2 * kStateWords + 16;

/// The sequence, then its products with 1 + t, 1 + t^2 and 1 + t + t^2. With them one addition
/// covers up to three terms, which halves the work. More would not fit in the first-level cache.
using Multiples = std::array<std::uint32_t, 4 * kSpan>;

void multiply(Multiples& words) {
  for (std::size_t i = 0; i < 2 * kStateWords; i += kLanes) {
    const Words own = hn::Load(kU32, &words[i]);
    const Words with_next = hn::Xor(own, hn::LoadU(kU32, &words[i + 1]));
    const Words third = hn::LoadU(kU32, &words[i + 2]);
    hn::Store(with_next, kU32, &words[kSpan + i]);
    hn::Store(hn::Xor(own, third), kU32, &words[2 * kSpan + i]);
    hn::Store(hn::Xor(with_next, third), kU32, &words[3 * kSpan + i]);
  }
}

/// Lists the places in `Multiples` that stand for the 624 terms from `first` on. Returns how many.
std::size_t list_windows(const Polynomial& power, std::size_t first, std::uint16_t* starts) {
  std::size_t count = 0;
  for (std::size_t i = 0; i < kStateWords;) {
    std::uint64_t terms = 0;
    std::memcpy(&terms, reinterpret_cast<const std::byte*>(power.data()) + (first + i) / 8, 8);
    const std::size_t known = std::min<std::size_t>(32, kStateWords - i);
    terms = terms >> (first + i) % 8 & ((std::uint64_t{1} << known) - 1);
    while (terms != 0) {
      const auto lowest = static_cast<std::size_t>(std::countr_zero(terms));
      starts[count++] =
          static_cast<std::uint16_t>((terms >> (lowest + 1) & 3) * kSpan + i + lowest);
      terms &= ~(std::uint64_t{7} << lowest);
    }
    i += known;
  }
  return count;
}

/// Adds the windows at `starts` to `sum`.
void add_windows(const std::uint32_t* words, const std::uint16_t* starts, std::size_t count,
                 std::uint32_t* sum) {
  // 624 is 13 * 48, and 13 vectors fit in the registers of every instruction set.
  constexpr std::size_t kVectors = 13;
  for (std::size_t part = 0; part < kStateWords; part += kVectors * kLanes) {
    std::array<Words, kVectors> sums{};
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
  constexpr std::size_t kWindowBytes = kStateWords * sizeof *window;
  Polynomial power;
  raise(power, distance);
  alignas(64) Multiples words{};
  std::memcpy(words.data(), window, kWindowBytes);
  std::memset(window, 0, kWindowBytes);
  for (std::size_t first = 0; first < kDegree; first += kStateWords) {
    extend(words.data(), kStateWords);
    multiply(words);
    std::array<std::uint16_t, kStateWords> starts;
    add_windows(words.data(), starts.data(), list_windows(power, first, starts.data()), window);
    std::memcpy(words.data(), &words[kStateWords], kWindowBytes);
  }
}
