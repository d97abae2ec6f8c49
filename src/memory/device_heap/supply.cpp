#include "memory/device_heap/supply.hpp"

#include <algorithm>

namespace trimtab::memory::device_heap {
namespace {

constexpr std::array kGrains{Grain::kPage, Grain::kLarge};

constexpr std::size_t index_of(Grain grain) { return static_cast<std::size_t>(grain); }

}  // namespace

Supply::~Supply() {
  try {
    for (const Grain grain : kGrains) {
      for (const IdleChunk& idle : chunks(grain)) idle.lane->take_back(grain, idle);
      for (const IdleChunk& idle : doomed_[index_of(grain)]) idle.lane->take_back(grain, idle);
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // They stay out of use until the heap is destroyed.
  }
}

bool Supply::fill(std::span<const Vacancy> vacancies) {
  const Counts counts = take_for(vacancies);
  std::size_t idle = 0;
  Timeline& timeline = turn_.lane.timeline;
  for (const Grain grain : kGrains) {
    idle += chunks(grain).size() * source_.size_of(grain);
    for (const IdleChunk& chunk : chunks(grain)) {
      if (chunk.lane == &turn_.lane) timeline.seal(chunk.epoch);
    }
  }
  if (!create(counts)) return false;
  // What the block leaves of these chunks is free at once, and must follow the waits.
  if (!turn_.lane.pinned) timeline.touch(turn_.stream);
  if (idle != 0) lanes_.unmap_passed(turn_.may_query);
  map(vacancies);
  moved_ += idle;
  return true;
}

/// Takes the idle chunks, and returns how many there must be in all.
Supply::Counts Supply::take_for(std::span<const Vacancy> vacancies) {
  const std::size_t page = source_.size_of(Grain::kPage);
  const std::size_t large = source_.size_of(Grain::kLarge);
  std::size_t bytes = 0;
  std::size_t large_count = 0;
  for (const Vacancy& vacancy : vacancies) {
    bytes += vacancy.range.size;
    if (vacancy.grain != Grain::kPage) large_count += vacancy.range.size / large;
  }
  const auto pages_beside = [&](std::size_t count) { return (bytes - count * large) / page; };
  take_idle(Grain::kLarge, large_count);
  if (vacancies.front().grain) {
    take_idle(Grain::kPage, pages_beside(large_count));
  } else {
    take_idle(Grain::kPage, pages_beside(chunks(Grain::kLarge).size()));
    large_count = std::min(large_count, (bytes - chunks(Grain::kPage).size() * page) / large);
  }
  return {pages_beside(large_count), large_count};
}

void Supply::take_idle(Grain grain, std::size_t count) {
  std::vector<IdleChunk>& taken = chunks(grain);
  if (count == 0) return;
  taken.reserve(count);
  // A graph may be launched on any stream, so it cannot rely on the order of this one.
  if (turn_.lane.pinned) return take_passed(grain, count, taken);
  lanes_.note_giving(turn_.lane);
  turn_.lane.give(grain, count, donors_, [](Epoch) { return true; }, taken);
  take_passed(grain, count, taken);
  for (Lane* lane : lanes_.sharing()) {
    if (taken.size() >= count) return;
    if (lane == &turn_.lane) continue;
    Epoch awaited = 0;
    const std::size_t first = taken.size();
    lanes_.note_giving(*lane);
    lane->give(
        grain, count, donors_, [&](Epoch epoch) { return lane->timeline.seal(epoch); }, taken);
    for (std::size_t index = first; index < taken.size(); ++index) {
      awaited = std::max(awaited, taken[index].epoch);
    }
    lane->timeline.hold_back(turn_.stream, awaited);
  }
}

void Supply::take_passed(Grain grain, std::size_t count, std::vector<IdleChunk>& chunks) {
  const auto take_from = [&](Lane& lane) {
    if (chunks.size() >= count || !turn_.may_take_from(lane)) return;
    Timeline& timeline = lane.timeline;
    Epoch polled = 0;
    const auto has_passed = [&](Epoch epoch) {
      if (turn_.may_query && epoch > polled && !timeline.has_passed(epoch)) {
        polled = epoch;
        timeline.seal(epoch);
        timeline.poll();
      }
      return timeline.has_passed(epoch);
    };
    lanes_.note_giving(lane);
    lane.give(grain, count, donors_, std::ref(has_passed), chunks);
  };
  if (turn_.is_release) {
    for (const auto& lane : lanes_.all()) take_from(*lane);
    return;
  }
  if (turn_.lane.keeps_memory) take_from(turn_.lane);
  for (Lane* lane : lanes_.sharing()) {
    if (chunks.size() >= count) return;
    take_from(*lane);
  }
}

void Supply::discard(Grain grain, std::size_t count) {
  std::vector<IdleChunk>& doomed = doomed_[index_of(grain)];
  take_passed(grain, count, doomed);
  if (!doomed.empty()) lanes_.unmap_passed(turn_.may_query);
  for (; !doomed.empty(); doomed.pop_back()) {
    source_.destroy(doomed.back().chunk, grain);
    discarded_ += source_.size_of(grain);
  }
}

bool Supply::create(const Counts& counts) {
  std::size_t missing = 0;
  for (const Grain grain : kGrains) {
    missing += (counts[index_of(grain)] - chunks(grain).size()) * source_.size_of(grain);
  }
  if (missing == 0) return true;
  for (const Grain grain : kGrains) {
    const std::size_t size = source_.size_of(grain);
    discard(grain, round_up(source_.over_water(missing), size) / size);
  }
  // A request that is bound to fail should not fill the device first.
  if (missing > source_.size_of(Grain::kLarge) && missing > source_.headroom()) return false;
  for (const Grain grain : kGrains) {
    chunks(grain).reserve(counts[index_of(grain)]);
    while (chunks(grain).size() < counts[index_of(grain)]) {
      const Device::Chunk chunk = source_.create(grain);
      if (chunk == Device::Chunk::kNone) return false;
      chunks(grain).push_back({chunk, &lanes_.first(), 0});
    }
  }
  return true;
}

void Supply::map(std::span<const Vacancy> vacancies) {
  std::vector<ChunkSource::Placement> placements;
  placements.reserve(chunks_[0].size() + chunks_[1].size());
  Counts used{};
  for (const Vacancy& vacancy : vacancies) {
    for (Address at = vacancy.range.start; at < vacancy.range.end();) {
      const bool large = vacancy.grain != Grain::kPage &&
                         used[index_of(Grain::kLarge)] < chunks(Grain::kLarge).size() &&
                         vacancy.range.end() - at >= source_.size_of(Grain::kLarge);
      const Grain grain = large ? Grain::kLarge : Grain::kPage;
      placements.push_back(
          {{at, source_.size_of(grain)}, chunks(grain)[used[index_of(grain)]++].chunk});
      at = placements.back().range.end();
    }
  }
  source_.map(placements);
  for (const Grain grain : kGrains) chunks(grain).clear();
}

}  // namespace trimtab::memory::device_heap
