// Part of kernels.cpp: uniform_.

/// PyTorch compares with the upper bound as floats. So zeros of either sign are equal, and so are
/// subnormal numbers while the processor treats them as zero.
Wrap wrap_for(const Recipe& recipe) {
  if (!recipe.wraps) return {};
  const volatile auto upper = static_cast<float>(recipe.upper);
  const volatile float least = from_half(recipe.dtype, 1);
  std::uint16_t mask = 0xffff;
  if (upper == 0) mask = least == 0 ? 0x7f80 : 0x7fff;
  return {.mask = mask,
          .upper = static_cast<std::uint16_t>(to_half(recipe.dtype, upper) & mask),
          .lower = to_half(recipe.dtype, static_cast<float>(recipe.lower))};
}

template <Dtype Type, bool Fused>
void uniform_floats(const Recipe& recipe, std::uint32_t* outputs, std::size_t count, void* out) {
  const Words mask = words_of((1U << recipe.digits) - 1);
  const Floats unit = floats(1.0F / static_cast<float>(1U << recipe.digits));
  const Floats scale = floats(static_cast<float>(recipe.scale));
  const Floats offset = floats(static_cast<float>(recipe.offset));
  const Floats upper = floats(recipe.wraps ? static_cast<float>(recipe.upper) : __builtin_nanf(""));
  const Wrap wrap = is_half(Type) ? wrap_for(recipe) : Wrap{};
  for (std::size_t index = 0; index < count; index += kAbreast * kLanes) {
    Several<Floats> values{};
    for (std::size_t i = 0; i < kAbreast; ++i) {
      const Floats digits = as_floats(hn::And(hn::Load(kU32, outputs + index + i * kLanes), mask));
      values[i] = multiply_add<Fused>(hn::Mul(digits, unit), scale, offset);
      if (!is_half(Type)) values[i] = hn::IfThenElse(hn::Eq(values[i], upper), offset, values[i]);
    }
    store<Type>(values, out, index, wrap);
  }
}

template <bool Fused>
void uniform_doubles(const Recipe& recipe, std::uint32_t* outputs, std::size_t count, void* out) {
  const Doubles scale = hn::Set(kF64, recipe.scale);
  const Doubles offset = hn::Set(kF64, recipe.offset);
  const Doubles upper = hn::Set(kF64, recipe.wraps ? recipe.upper : __builtin_nan(""));
  for (std::size_t index = 0; index < count; index += kLongLanes) {
    double* const to = static_cast<double*>(out) + index;
    const Doubles value = multiply_add<Fused>(doubles_from(outputs + 2 * index), scale, offset);
    hn::StoreU(hn::IfThenElse(hn::Eq(value, upper), offset, value), kF64, to);
  }
}

template <bool Fused>
Transform uniform_for(Dtype dtype) {
  if (dtype == Dtype::kFloat64) return uniform_doubles<Fused>;
  if (dtype == Dtype::kFloat32) return uniform_floats<Dtype::kFloat32, Fused>;
  return dtype == Dtype::kBfloat16 ? uniform_floats<Dtype::kBfloat16, Fused>
                                   : uniform_floats<Dtype::kFloat16, Fused>;
}

void uniform(const Recipe& recipe, std::uint32_t* outputs, std::size_t count, void* out) {
  (recipe.fused ? uniform_for<true> : uniform_for<false>)(recipe.dtype)(recipe, outputs, count,
                                                                        out);
}
