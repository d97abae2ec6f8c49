// Part of kernels.cpp: normal_ in blocks of 16, whose element i and element i + 8 are one pair.

/// `transform(radius_words, angle_words, cosines, sines)` makes a vector of pairs.
template <Dtype Type, class Transform>
HWY_INLINE void draw_blocks(std::uint32_t* words, std::size_t count, void* out,
                            const Transform& transform) {
  for (std::size_t index = 0; index < count; index += kGroup) {
    Group group;
#if HWY_TARGET == HWY_AVX3
    // A vector is a whole block, so two blocks trade halves.
    const Words first = draw(words + index);
    const Words second = draw(words + index + kLanes);
    Floats cosines;
    Floats sines;
    transform(hn::ConcatLowerLower(kU32, second, first), hn::ConcatUpperUpper(kU32, second, first),
              cosines, sines);
    group = {hn::ConcatLowerLower(kF32, sines, cosines),
             hn::ConcatUpperUpper(kF32, sines, cosines)};
#else
    constexpr std::size_t kApart = kNormalBlock / 2 / kLanes;
#pragma GCC unroll 2
    for (std::size_t pair = 0; pair < kGroup / kLanes / 2; ++pair) {
      const std::size_t i = pair + pair / kApart * kApart;
      transform(draw(words + index + i * kLanes), draw(words + index + (i + kApart) * kLanes),
                group[i], group[i + kApart]);
    }
#endif
    store_group<Type>(group, out, index);
  }
}

struct PolynomialPairs {
  HWY_INLINE void operator()(Words radii, Words angles, Floats& cosines, Floats& sines) const {
    // Scaling by a power of two is exact, so it can join the next step.
    constexpr float kUnit = 0x1p-24F;
    constexpr auto kTurn = static_cast<float>(2 * std::numbers::pi);
    const Words mask = words_of(0xffffff);
    const Floats complement = hn::MulAdd(digits_of_draw(radii, mask), floats(-kUnit), floats(1));
    const Floats radius = hn::Sqrt(hn::Mul(logarithm(complement), floats(-2)));
    const Direction direction =
        direction_of(hn::Mul(digits_of_draw(angles, mask), floats(kTurn * kUnit)));
    cosines = fused(hn::Mul(radius, direction.cosine), floats(scale), floats(offset));
    sines = fused(hn::Mul(radius, direction.sine), floats(scale), floats(offset));
  }

  float scale;
  float offset;
};

void polynomial_blocks(const Recipe& recipe, std::uint32_t* words, std::size_t count, void* out) {
  const PolynomialPairs pairs{static_cast<float>(recipe.scale), static_cast<float>(recipe.offset)};
  if (recipe.dtype == Dtype::kFloat32) {
    draw_blocks<Dtype::kFloat32>(words, count, out, pairs);
  } else if (recipe.dtype == Dtype::kBfloat16) {
    draw_blocks<Dtype::kBfloat16>(words, count, out, pairs);
  } else {
    draw_blocks<Dtype::kFloat16>(words, count, out, pairs);
  }
}

template <Dtype Type>
struct TablePairs {
  HWY_INLINE void operator()(Words radii, Words angles, Floats& cosines, Floats& sines) const {
    const Floats radius = look_up(tables->radius, radii);
    cosines = finish(hn::Mul(radius, look_up(tables->cosine, angles)));
    sines = finish(hn::Mul(radius, look_up(tables->sine, angles)));
  }

  static HWY_INLINE Floats look_up(const std::array<float, HalfTables::kSize>& table, Words word) {
    const Words index = hn::And(word, words_of((1U << digits_of(Type)) - 1));
    return hn::GatherIndex(kF32, table.data(), hn::BitCast(kI32, index));
  }

  HWY_INLINE Floats finish(Floats product) const {
    return hn::Add(rounded<Type>(hn::Mul(rounded<Type>(product), floats(scale))), floats(offset));
  }

  const HalfTables* tables;
  float scale;
  float offset;
};

void table_blocks(const Recipe& recipe, std::uint32_t* words, std::size_t count, void* out) {
  const auto scale = static_cast<float>(recipe.scale);
  const auto offset = static_cast<float>(recipe.offset);
  if (recipe.dtype == Dtype::kBfloat16) {
    const TablePairs<Dtype::kBfloat16> pairs{recipe.tables, scale, offset};
    draw_blocks<Dtype::kBfloat16>(words, count, out, pairs);
  } else {
    const TablePairs<Dtype::kFloat16> pairs{recipe.tables, scale, offset};
    draw_blocks<Dtype::kFloat16>(words, count, out, pairs);
  }
}
