// Part of kernels.cpp: normal_ in blocks of 16, whose element i and element i + 8 are one pair.
//
// From an output to a normal is a chain of about 130 cycles. So a batch goes through it in three
// short loops, each of which leaves its results in the place of the outputs.

/// In vectors, from radii to their angles.
constexpr std::size_t kApart = std::max<std::size_t>(kNormalBlock / 2 / kLanes, 1);

/// The words that hold the i-th vector of radii, or of angles. The cosines and the sines that come
/// from them are for the elements at the same places.
constexpr std::size_t radii_at(std::size_t i) { return (i + i / kApart * kApart) * kLanes; }
constexpr std::size_t angles_at(std::size_t i) { return radii_at(i) + kApart * kLanes; }

/// With AVX-512 a vector is a whole block, so two blocks trade halves, both ways.
template <class Vector>
HWY_INLINE void trade_halves([[maybe_unused]] Vector& first, [[maybe_unused]] Vector& second) {
#if HWY_TARGET == HWY_AVX3
  const Vector lower = hn::ConcatLowerLower(hn::DFromV<Vector>(), second, first);
  second = hn::ConcatUpperUpper(hn::DFromV<Vector>(), second, first);
  first = lower;
#endif
}

/// For the i-th vector of pairs.
HWY_INLINE void set_samples(std::uint32_t* words, std::size_t i, Floats radii,
                            Direction direction) {
  Floats cosines = hn::Mul(radii, direction.cosine);
  Floats sines = hn::Mul(radii, direction.sine);
  trade_halves(cosines, sines);
  hn::Store(hn::BitCast(kU32, cosines), kU32, words + radii_at(i));
  hn::Store(hn::BitCast(kU32, sines), kU32, words + angles_at(i));
}

/// Whole blocks, so that places repeat from one stretch to the next.
constexpr std::size_t kStretch = std::max(2 * kAbreast * kLanes, kNormalBlock);
constexpr std::size_t kStretchRadii = kStretch / 2 / kLanes;  // In vectors.
static_assert(kGroup % kStretch == 0);

constexpr std::uint32_t kDigitsOfFloat = 0xffffff;

HWY_INLINE void find_radii(std::uint32_t* stretch) {
  for (std::size_t first = 0; first < kStretchRadii; first += kAbreast) {
    Several<Floats> complements{};
    for (std::size_t i = 0; i < kAbreast; ++i) {
      Words outputs = hn::Load(kU32, stretch + radii_at(first + i));
      if constexpr (kLanes == kNormalBlock) {
        Words angles = hn::Load(kU32, stretch + angles_at(first + i));
        trade_halves(outputs, angles);
        hn::Store(angles, kU32, stretch + angles_at(first + i));
      }
      // Exact, fused or not.
      const Floats digits = as_floats(hn::And(outputs, words_of(kDigitsOfFloat)));
      complements[i] = hn::MulAdd(digits, floats(-0x1p-24F), floats(1));
    }
    const Several<Floats> logs = logarithms(complements);
    for (std::size_t i = 0; i < kAbreast; ++i) {
      const Floats radii = hn::Sqrt(hn::Mul(logs[i], floats(-2)));
      hn::Store(hn::BitCast(kU32, radii), kU32, stretch + radii_at(first + i));
    }
  }
}

HWY_INLINE void find_samples(std::uint32_t* stretch) {
  for (std::size_t first = 0; first < kStretchRadii; first += kAbreast) {
    Several<Words> angles{};
    for (std::size_t i = 0; i < kAbreast; ++i) {
      angles[i] = hn::And(hn::Load(kU32, stretch + angles_at(first + i)), words_of(kDigitsOfFloat));
    }
    const Several<Direction> directions = directions_of(angles);
    for (std::size_t i = 0; i < kAbreast; ++i) {
      const Floats radii = hn::BitCast(kF32, hn::Load(kU32, stretch + radii_at(first + i)));
      set_samples(stretch, first + i, radii, directions[i]);
    }
  }
}

/// Writes standard normals, given as their bits, with the recipe's mean and deviation. `Stepwise`
/// rounds to the dtype after each operation.
template <Dtype Type, bool Stepwise>
void write_samples(const Recipe& recipe, const std::uint32_t* samples, std::size_t count,
                   void* out) {
  const Floats scale = floats(static_cast<float>(recipe.scale));
  const Floats offset = floats(static_cast<float>(recipe.offset));
  for (std::size_t index = 0; index < count; index += kAbreast * kLanes) {
    Several<Floats> values{};
    for (std::size_t i = 0; i < kAbreast; ++i) {
      const Floats sample = hn::BitCast(kF32, hn::Load(kU32, samples + index + i * kLanes));
      if constexpr (Stepwise) {
        values[i] = hn::Add(rounded<Type>(hn::Mul(rounded<Type>(sample), scale)), offset);
      } else {
        values[i] = fused(sample, scale, offset);
      }
    }
    store<Type>(values, out, index);
  }
}

void polynomial_blocks(const Recipe& recipe, std::uint32_t* outputs, std::size_t count, void* out) {
  for (std::size_t i = 0; i < count; i += kStretch) find_radii(outputs + i);
  for (std::size_t i = 0; i < count; i += kStretch) find_samples(outputs + i);
  if (recipe.dtype == Dtype::kFloat32) {
    write_samples<Dtype::kFloat32, false>(recipe, outputs, count, out);
  } else if (recipe.dtype == Dtype::kBfloat16) {
    write_samples<Dtype::kBfloat16, false>(recipe, outputs, count, out);
  } else {
    write_samples<Dtype::kFloat16, false>(recipe, outputs, count, out);
  }
}

/// Scalar loads take half as long again as these gathers, even on AMD's processors.
void look_up_samples(const Recipe& recipe, std::uint32_t* outputs, std::size_t count) {
  const HalfTables& tables = *recipe.tables;
  const Words mask = words_of((1U << recipe.digits) - 1);
  for (std::size_t i = 0; i < count / 2 / kLanes; ++i) {
    auto first = hn::BitCast(kI32, hn::And(hn::Load(kU32, outputs + radii_at(i)), mask));
    auto second = hn::BitCast(kI32, hn::And(hn::Load(kU32, outputs + angles_at(i)), mask));
    trade_halves(first, second);
    set_samples(outputs, i, hn::GatherIndex(kF32, tables.radius.data(), first),
                {.cosine = hn::GatherIndex(kF32, tables.cosine.data(), second),
                 .sine = hn::GatherIndex(kF32, tables.sine.data(), second)});
  }
}

void table_blocks(const Recipe& recipe, std::uint32_t* outputs, std::size_t count, void* out) {
  look_up_samples(recipe, outputs, count);
  if (recipe.dtype == Dtype::kBfloat16) {
    write_samples<Dtype::kBfloat16, true>(recipe, outputs, count, out);
  } else {
    write_samples<Dtype::kFloat16, true>(recipe, outputs, count, out);
  }
}
