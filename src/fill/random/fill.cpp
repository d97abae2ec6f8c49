#include "fill/random/fill.hpp"

#include <algorithm>
#include <cstring>

#include "fill/random/libm_normal.hpp"
#include "fill/random/plan.hpp"
#include "memory/dense_writes.hpp"
#include "parallel/pool.hpp"

namespace trimtab::fill::random {
namespace {

void draw(const Kernels& kernels, const Recipe& recipe, Batch& batch, std::size_t count,
          void* out) {
  std::uint32_t* const words = batch.words.data();
  kernels.output(words, count * recipe.words_per_element);
  switch (recipe.method) {
    case Method::kUniform:
      return kernels.uniform(recipe, words, count, out);
    case Method::kPolynomialBlocks:
      return kernels.polynomial_blocks(recipe, words, count, out);
    case Method::kTableBlocks:
      return kernels.table_blocks(recipe, words, count, out);
    case Method::kLibmBlocks:
      return libm_blocks(recipe, words, count, out);
    case Method::kPairs:
      return libm_pairs(recipe, words, count, out);
  }
}

/// Writes `count` of the tensor's elements from `first` on. The window moves on by whole groups.
void write(const Kernels& kernels, const Plan& plan, Window& window, std::size_t first,
           std::size_t count) {
  Batch batch;
  alignas(64) std::array<std::byte, kBatchWords * sizeof(float)> packed;
  const std::size_t most = kBatchWords / plan.recipe.words_per_element;
  memory::PageFetcher pages(plan.layout.is_dense() ? plan.layout.bytes_of(first, count) : Range{});
  const std::uint32_t* next = window.words.data();
  for (const std::size_t end = first + count; first < end; first += most) {
    std::memmove(batch.words.data(), next, sizeof window.words);
    const std::size_t part = std::min(most, end - first);
    const std::size_t drawn = round_up(part, kGroup);
    if (plan.layout.is_dense() && drawn == part) {
      const Range bytes = plan.layout.bytes_of(first, part);
      pages.reach(bytes.end());
      draw(kernels, plan.recipe, batch, part, pointer_to(bytes.start));
    } else {
      draw(kernels, plan.recipe, batch, drawn, packed.data());
      plan.layout.write(first, part, packed.data());
    }
    next = &batch.words[drawn * plan.recipe.words_per_element];
    window.position += drawn * plan.recipe.words_per_element;
  }
  std::memmove(window.words.data(), next, sizeof window.words);
}

/// The operations are rough counts of what a scalar loop would do.
Cost cost_of(const Plan& plan, std::size_t elements) {
  double operations = 300;
  if (plan.recipe.method == Method::kUniform) {
    operations = 12 * static_cast<double>(plan.recipe.words_per_element);
  } else if (plan.recipe.method == Method::kPolynomialBlocks ||
             plan.recipe.method == Method::kTableBlocks) {
    operations = 40;
  }
  return {.bytes = static_cast<double>(elements * plan.layout.element_size()),
          .operations = static_cast<double>(elements) * operations};
}

/// Writes the main elements before the ending, and returns the window that follows them.
///
/// Each piece must first seek its place, so there are no more pieces than threads.
Window write_pieces(const Kernels& kernels, const Plan& plan, std::size_t pieces) {
  const std::size_t groups = plan.ending() / kGroup;
  if (pieces == 0) pieces = groups == 0 ? 1 : parallel::threads_for(groups, cost_of(plan, kGroup));
  const auto boundary = [&](std::size_t piece) {
    return (groups / pieces * piece + std::min(piece, groups % pieces)) * kGroup;
  };
  Window last{};
  parallel::for_ranges(pieces, cost_of(plan, boundary(1)), [&](std::size_t begin, std::size_t end) {
    Window window = plan.origin;
    seek(kernels, window, plan.position_of(boundary(begin)));
    write(kernels, plan, window, boundary(begin) + (plan.uses_cached_normal ? 1 : 0),
          boundary(end) - boundary(begin));
    if (end == pieces) last = window;
  });
  return last;
}

void write_ending(const Kernels& kernels, const Plan& plan, const Window& at_ending) {
  Window window = at_ending;
  write(kernels, plan, window, plan.ending() + (plan.uses_cached_normal ? 1 : 0),
        plan.main_count - plan.ending());
  if (!plan.has_last_block) return;
  window = at_ending;
  seek(kernels, window, plan.last_block);
  write(kernels, plan, window, plan.layout.count() - kNormalBlock, kNormalBlock);
}

}  // namespace

const char* run(const Fill& fill, GeneratorState& state, Means means) {
  Plan plan;
  if (const char* fault = plan.read(fill, state)) return fault;
  if (plan.layout.count() == 0) return nullptr;
  if (fill.data == nullptr || address_of(fill.data) % plan.layout.element_size() != 0) {
    return "the tensor's data is null or misaligned";
  }
  if (plan.layout.is_dense()) memory::expect_writes(plan.layout.bytes_of(0, plan.layout.count()));
  HalfTables tables;
  if (plan.recipe.method == Method::kTableBlocks) {
    fill_tables(plan.recipe, tables);
    plan.recipe.tables = &tables;
  }
  if (plan.uses_cached_normal) store_sample(plan.recipe, state.normal, fill.data, 0);

  const Kernels& kernels = kernels_for(means.instruction_set);
  const Window at_ending = write_pieces(kernels, plan, means.pieces);
  write_ending(kernels, plan, at_ending);
  plan.finish(kernels, at_ending, state);
  return nullptr;
}

const char* skip(const Fill& fill, GeneratorState& state, Means means) {
  Plan plan;
  if (const char* fault = plan.read(fill, state)) return fault;
  const Kernels& kernels = kernels_for(means.instruction_set);
  Window window = plan.origin;
  seek(kernels, window, plan.position_of(plan.ending()));
  plan.finish(kernels, window, state);
  return nullptr;
}

}  // namespace trimtab::fill::random
