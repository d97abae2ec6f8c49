#include "memory/density_forecast.hpp"

#include <algorithm>
#include <span>

#include "memory/sparing_writes.hpp"
#include "os/own_memory.hpp"

namespace trimtab::memory {
namespace {

/// One dense block earns a small stake. A larger one needs this many in a row, and many more for
/// each streak that has ended, since a kind that is dense by chance has short streaks too.
constexpr unsigned kStreakForBlock = 3;
constexpr unsigned kStreakPerSetback = 16;
constexpr unsigned kMostSetbacks = 8;

/// A look takes 1 to 5 µs, as long as glibc takes for a block that is barely touched. So those that
/// find nothing are spaced out.
constexpr unsigned kLongestReviewPause = 63;

}  // namespace

DensityForecast::Stake DensityForecast::predict(BlockKind kind, std::size_t size, Limits limits) {
  if (calls_to_review_ != 0) --calls_to_review_;
  if (calls_to_review_ == 0) review(kind, size, limits);
  return stake_for(kind, size, limits);
}

DensityForecast::Stake DensityForecast::stake_for(BlockKind kind, std::size_t size,
                                                  Limits limits) const {
  const Record& record = kinds_[kind];
  if (record.streak == 0 || stakes_ == kMostWatched - 1) return Stake::kNone;
  if (staked_bytes_ + size <= limits.bytes) return Stake::kBytes;
  const bool proven = record.streak >= kStreakForBlock + kStreakPerSetback * record.setbacks;
  return proven && staked_blocks_ < limits.blocks ? Stake::kBlock : Stake::kNone;
}

/// Live blocks are looked at only when that could change the prediction. Programs mostly write a
/// block before they ask for the next, so the latest comes first, and then the other stakes.
void DensityForecast::review(BlockKind kind, std::size_t size, Limits limits) {
  bool looked = false;
  bool found = false;
  for (std::size_t age = 0; age < kMostWatched; ++age) {
    if (age != 0 && (stakes_ == 0 || kinds_[kind].streak == 0)) break;
    const Watched watched = watched_[(latest_ + kMostWatched - age) % kMostWatched];
    if (watched.run == nullptr || (age != 0 && watched.stake == Stake::kNone)) continue;
    if (stake_for(kind, size, limits) != Stake::kNone) break;
    looked = true;
    found = confirm(watched.run) || found;
  }
  if (!looked) return;
  review_pause_ = found ? 0 : std::min(2 * review_pause_ + 1, kLongestReviewPause);
  calls_to_review_ = review_pause_;
}

bool DensityForecast::confirm(Run* run) {
  if (!looks_dense(*run)) return false;
  Record& record = kinds_[run->malloc.kind];
  if (record.streak < UINT8_MAX) ++record.streak;
  run->malloc.is_unjudged = false;
  forget(run);
  return true;
}

/// It reads a page from each equal part of the block. The very last comes first, since buffers
/// fill from their start, and the others vary with the address, so that no stride hits them all.
bool DensityForecast::looks_dense(const Run& run) {
  if (changed_.ever_marked() && changed_.any_in(run.range)) return false;
  // The block starts somewhere in the first page.
  const Range pages = Range{run.range.start + 1, run.malloc.requested - 1}.inner(kSampleSize);
  const std::size_t count = pages.size < kMiB ? kMostSamples / 2 : kMostSamples;
  const std::size_t part = pages.size / kSampleSize / count;
  if (part == 0) return false;

  std::array<Range, kMostSamples> samples;
  std::uint64_t random = pages.start;
  for (std::size_t index = 0; index < count; ++index) {
    random = random * kGoldenRatio + 1;
    const std::size_t from_end = index == 0 ? 0 : index * part + (random >> 32) % part;
    samples[index] = {pages.end() - (from_end + 1) * kSampleSize, kSampleSize};
  }
  const auto are_written = [&](std::span<const Range> some) {
    if (!os::read_own_memory(some, samples_.data())) return false;
    for (std::size_t index = 0; index < some.size(); ++index) {
      if (is_zero({address_of(samples_.data()) + index * kSampleSize, kSampleSize})) return false;
    }
    return true;
  };
  return are_written({samples.data(), 1}) && are_written({samples.data() + 1, count - 1});
}

void DensityForecast::watch(Run* run, Stake stake) {
  // A block without a stake is only evidence, and gives its place to a newer one.
  do {
    latest_ = (latest_ + 1) % kMostWatched;
  } while (watched_[latest_].stake != Stake::kNone);
  if (watched_[latest_].run != nullptr) forget(watched_[latest_].run);

  watched_[latest_] = {run, stake};
  run->watched = static_cast<std::uint8_t>(latest_ + 1);
  if (stake != Stake::kNone) ++stakes_;
  if (stake == Stake::kBytes) staked_bytes_ += run->range.size;
  if (stake == Stake::kBlock) ++staked_blocks_;
}

bool DensityForecast::judge(Run* run) {
  if (confirm(run)) return true;
  Record& record = kinds_[run->malloc.kind];
  if (record.streak != 0 && record.setbacks < kMostSetbacks) ++record.setbacks;
  record.streak = 0;
  forget(run);
  return false;
}

void DensityForecast::forget(Run* run) {
  if (run->watched == 0) return;
  Watched& watched = watched_[run->watched - 1];
  if (watched.stake != Stake::kNone) --stakes_;
  if (watched.stake == Stake::kBytes) staked_bytes_ -= run->range.size;
  if (watched.stake == Stake::kBlock) --staked_blocks_;
  watched = {};
  run->watched = 0;
}

}  // namespace trimtab::memory
