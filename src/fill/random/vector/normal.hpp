// Part of kernels.cpp: normal_ in blocks of 16, whose element i and element i + 8 are one pair.
//
// From a word to a normal is a chain of about 150 cycles, too long for the processor to overlap
// with the next. So a batch goes through it in three short loops, which is nearly twice as fast.

/// What each pair of a batch has been given so far.
struct Pairs {
  alignas(64) std::array<std::uint32_t, kBatchWords / 2> radii;  // Then as floats.
  alignas(64) std::array<std::uint32_t, kBatchWords / 2> angles;
};

/// In a group's vectors, from those of the radii to those of their angles.
constexpr std::size_t kApart = std::max<std::size_t>(kNormalBlock / 2 / kLanes, 1);

/// Which of a group's vectors stands for its i-th vector of radii.
constexpr std::size_t place_of(std::size_t i) { return i + i / kApart * kApart; }

/// With AVX-512 a vector is a whole block, so two blocks trade halves, both ways.
template <class Vector>
HWY_INLINE void trade_halves([[maybe_unused]] Vector& first, [[maybe_unused]] Vector& second) {
#if HWY_TARGET == HWY_AVX3
  const Vector lower = hn::ConcatLowerLower(hn::DFromV<Vector>(), second, first);
  second = hn::ConcatUpperUpper(hn::DFromV<Vector>(), second, first);
  first = lower;
#endif
}

void draw_pairs(std::uint32_t* words, std::size_t count, Pairs& pairs) {
  for (std::size_t i = 0; i < count / 2 / kLanes; ++i) {
    Words radii = draw(words + place_of(i) * kLanes);
    Words angles = draw(words + (place_of(i) + kApart) * kLanes);
    trade_halves(radii, angles);
    hn::Store(radii, kU32, &pairs.radii[i * kLanes]);
    hn::Store(angles, kU32, &pairs.angles[i * kLanes]);
  }
}

template <class Math>
void find_radii(const Math math, std::size_t count, Pairs& pairs) {
  for (std::size_t i = 0; i < count / 2; i += kLanes) {
    const Floats radii = math.radius(hn::Load(kU32, &pairs.radii[i]));
    hn::Store(hn::BitCast(kU32, radii), kU32, &pairs.radii[i]);
  }
}

template <Dtype Type, class Math>
void draw_blocks(const Math math, const Recipe& recipe, std::uint32_t* words, std::size_t count,
                 void* out) {
  Pairs pairs;
  draw_pairs(words, count, pairs);
  find_radii(math, count, pairs);
  const Floats scale = floats(static_cast<float>(recipe.scale));
  const Floats offset = floats(static_cast<float>(recipe.offset));
  for (std::size_t index = 0; index < count; index += kGroup) {
    Group group;
#pragma GCC unroll 2
    for (std::size_t i = 0; i < kGroup / 2 / kLanes; ++i) {
      const std::size_t pair = index / 2 + i * kLanes;
      const Floats radius = hn::BitCast(kF32, hn::Load(kU32, &pairs.radii[pair]));
      const Direction direction = math.direction(hn::Load(kU32, &pairs.angles[pair]));
      Floats cosines = Math::scaled(hn::Mul(radius, direction.cosine), scale, offset);
      Floats sines = Math::scaled(hn::Mul(radius, direction.sine), scale, offset);
      trade_halves(cosines, sines);
      group[place_of(i)] = cosines;
      group[place_of(i) + kApart] = sines;
    }
    store_group<Type>(group, out, index);
  }
}

struct Polynomials {
  // Scaling by a power of two is exact, so it can join the next step, fused or not.
  static constexpr float kUnit = 0x1p-24F;

  static HWY_INLINE Floats radius(Words word) {
    const Floats digits = digits_of_draw(word, words_of(0xffffff));
    return hn::Sqrt(hn::Mul(logarithm(hn::MulAdd(digits, floats(-kUnit), floats(1))), floats(-2)));
  }

  static HWY_INLINE Direction direction(Words word) {
    constexpr auto kTurn = static_cast<float>(2 * std::numbers::pi);
    return direction_of(hn::Mul(digits_of_draw(word, words_of(0xffffff)), floats(kTurn * kUnit)));
  }

  static HWY_INLINE Floats scaled(Floats sample, Floats scale, Floats offset) {
    return fused(sample, scale, offset);
  }
};

template <Dtype Type>
struct Tables {
  static HWY_INLINE Floats look_up(const std::array<float, HalfTables::kSize>& table, Words word) {
    const Words index = hn::And(word, words_of((1U << digits_of(Type)) - 1));
    return hn::GatherIndex(kF32, table.data(), hn::BitCast(kI32, index));
  }

  HWY_INLINE Floats radius(Words word) const { return look_up(tables->radius, word); }

  HWY_INLINE Direction direction(Words word) const {
    return {.cosine = look_up(tables->cosine, word), .sine = look_up(tables->sine, word)};
  }

  static HWY_INLINE Floats scaled(Floats sample, Floats scale, Floats offset) {
    return hn::Add(rounded<Type>(hn::Mul(rounded<Type>(sample), scale)), offset);
  }

  const HalfTables* tables;
};

void polynomial_blocks(const Recipe& recipe, std::uint32_t* words, std::size_t count, void* out) {
  if (recipe.dtype == Dtype::kFloat32) {
    draw_blocks<Dtype::kFloat32>(Polynomials{}, recipe, words, count, out);
  } else if (recipe.dtype == Dtype::kBfloat16) {
    draw_blocks<Dtype::kBfloat16>(Polynomials{}, recipe, words, count, out);
  } else {
    draw_blocks<Dtype::kFloat16>(Polynomials{}, recipe, words, count, out);
  }
}

void table_blocks(const Recipe& recipe, std::uint32_t* words, std::size_t count, void* out) {
  constexpr Dtype kBrain = Dtype::kBfloat16;
  constexpr Dtype kHalf = Dtype::kFloat16;
  if (recipe.dtype == kBrain) {
    draw_blocks<kBrain>(Tables<kBrain>{recipe.tables}, recipe, words, count, out);
  } else {
    draw_blocks<kHalf>(Tables<kHalf>{recipe.tables}, recipe, words, count, out);
  }
}
