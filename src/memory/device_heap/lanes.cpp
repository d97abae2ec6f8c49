#include "memory/device_heap/lanes.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace trimtab::memory::device_heap {
namespace {

// Nothing tells the heap that a stream is gone, and one small survivor keeps a page in its lane. So
// past this many, a new stream inherits a lane. It is as many as a GPU has hardware queues.
constexpr std::size_t kMostTransientLanes = 32;

}  // namespace

Lanes::Lanes(ChunkSource& source) : source_(source) {
  declare(nullptr);
  recent_ = &first();
}

Lane& Lanes::add(const Lane::Owner& owner) {
  // With room for every lane, the lists never fail to take one.
  for (std::vector<Lane*>* list : {&sharing_, &giving_}) {
    list->reserve(std::bit_ceil(all_.size() + 1));
  }
  Lane& lane = *all_.emplace_back(std::make_unique<Lane>(source_, owner));
  if (!lane.pinned) sharing_.push_back(&lane);
  return lane;
}

void Lanes::list_sharing() {
  sharing_.clear();
  for (const auto& lane : all_) {
    if (!lane->pinned && !lane->keeps_memory) sharing_.push_back(lane.get());
  }
}

Lane* Lanes::find_lasting(Stream stream) {
  const auto found = lasting_.find(stream);
  return found == lasting_.end() ? nullptr : recent_ = found->second;
}

void Lanes::declare(Stream stream) {
  if (!lasting_.contains(stream)) lasting_.emplace(stream, &add({stream, /*lasting=*/true}));
}

void Lanes::keep_memory(Lane& lane) {
  lane.keeps_memory = true;
  std::erase(sharing_, &lane);
}

Lane& Lanes::transient(Stream stream, bool may_query) {
  const std::uint64_t id = source_.device().id_of(stream);
  auto found = std::find_if(transient_.begin(), transient_.end(),
                            [id](const Lane* lane) { return lane->owner.id == id; });
  if (found == transient_.end() && transient_.size() < kMostTransientLanes) {
    found = transient_.insert(found, &add({.stream = stream, .id = id}));
  } else if (found == transient_.end()) {
    found = std::min_element(transient_.begin(), transient_.end(), [](Lane* one, Lane* other) {
      return one->last_use < other->last_use;
    });
    Timeline& timeline = (*found)->timeline;
    timeline.seal(timeline.latest());
    if (may_query) timeline.poll();
    timeline.hold_back(stream, timeline.latest());
    (*found)->owner = {.stream = stream, .id = id};
  }
  (*found)->last_use = ++uses_;
  return **found;
}

bool Lanes::serves(const Lane& lane, Stream stream) const {
  if (lane.owner.pool != GraphPool::kNone) return false;
  return lane.owner.lasting ? lane.owner.stream == stream
                            : lane.owner.id == source_.device().id_of(stream);
}

Lane& Lanes::of_graph(GraphPool pool, Stream branch) {
  // The pool that is being captured into is most often the latest.
  const auto found = std::find_if(all_.rbegin(), all_.rend(), [&](const auto& lane) {
    return lane->owner.pool == pool && lane->owner.stream == branch;
  });
  return found != all_.rend() ? **found : add({.stream = branch, .pool = pool});
}

void Lanes::unpin(GraphPool pool) {
  for (const auto& lane : all_) {
    if (lane->owner.pool == pool) lane->pinned = false;
  }
  list_sharing();
}

void Lanes::note_giving(Lane& lane) {
  if (!std::exchange(lane.is_giving, true)) giving_.push_back(&lane);
}

void Lanes::unmap_passed(bool may_query) {
  for (Lane* lane : giving_) {
    if (!lane->has_old_mappings()) continue;
    if (may_query) lane->timeline.poll();
    lane->unmap_passed();
  }
  forget_finished_givers();
}

void Lanes::forget_finished_givers() {
  for (Lane* lane : giving_) lane->is_giving = lane->has_old_mappings();
  std::erase_if(giving_, [](const Lane* lane) { return !lane->is_giving; });
}

void Lanes::drain() {
  for (const auto& lane : all_) {
    lane->timeline.seal(lane->timeline.latest());
    lane->timeline.drain();
  }
}

void Lanes::shed_addresses() {
  for (const auto& lane : all_) lane->shed_addresses();
}

void Lanes::drop_spent() {
  const auto is_unpinned = [](const Lane& lane) {
    return lane.owner.pool != GraphPool::kNone && !lane.pinned;
  };
  for (const auto& lane : all_) {
    if (is_unpinned(*lane)) lane->shed_addresses();
  }
  forget_finished_givers();
  std::erase_if(all_, [&](const auto& lane) { return is_unpinned(*lane) && lane->is_empty(); });
  list_sharing();
}

}  // namespace trimtab::memory::device_heap
