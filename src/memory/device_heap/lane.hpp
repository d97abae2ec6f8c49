#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "memory/device_heap/area.hpp"
#include "memory/device_heap/planner.hpp"
#include "memory/device_heap/slots.hpp"
#include "trimtab/memory/heap_resource.hpp"

namespace trimtab::memory::device_heap {

using GraphPool = resources::Heap::GraphPool;

class Lane;

/// Where a block lies: in a run of an area, or in a slot.
struct Spot {
  Address start = 0;
  Lane* lane = nullptr;
  Area* area = nullptr;
  union {
    Run* run = nullptr;
    Slot* slot;
  };

  explicit operator bool() const { return start != 0; }
};

/// A chunk that no block needs. Work of that epoch of its lane may still use it.
struct IdleChunk {
  Device::Chunk chunk;
  Lane* lane;
  Epoch epoch;
};

/// Tight layouts move chunks, and hold the least. Steady ones leave them, and make no driver call.
enum class Layout : std::uint8_t { kTight, kSteady };

/// The memory that one stream may reuse at once. Blocks are kept apart by size, so that a small one
/// that lives long holds back one page, and never a large chunk.
class Lane {
 public:
  /// Whose it is.
  struct Owner {
    Stream stream = nullptr;
    bool lasting = false;  ///< The handle stays valid, and means this stream alone.
    std::uint64_t id = 0;  ///< Of a stream that is not lasting.
    GraphPool pool = GraphPool::kNone;
  };

  Lane(ChunkSource& source, const Owner& whose);

  [[nodiscard]] bool is_tiny(std::size_t size) const { return size <= largest_tiny_; }

  /// Out of what is mapped already. It calls no driver. A spot in an area is *uncut*: its run is
  /// still free, and `cut` must come before any other use of the lane.
  Spot find(std::size_t size, Layout layout) {
    Area* area = area_for(size, layout);
    if (area == nullptr) return spot_of(slots_.reuse(size));
    Run* run = area->best_fit(size);
    if (run == nullptr) return area == &tiny_ ? find_gap(size) : Spot{};
    return uncut(*area, run, area->place_in(*run, size));
  }
  /// The same, at a place that the planner has suggested.
  Spot find_at(std::size_t offset, std::size_t size) {
    if (steady_.is_empty()) return {};
    const Address start = steady_.address_at(offset);
    Run* run = steady_.run_around({start, size});
    return run != nullptr ? uncut(steady_, run, start) : Spot{};
  }
  static Spot cut(Spot spot, std::size_t size) noexcept {
    if (spot.area != nullptr) spot.run = spot.area->cut(spot.run, {spot.start, size});
    return spot;
  }

  /// `room` is how far the lane may be expected to grow.
  Spot assemble(std::size_t size, Layout layout, std::size_t room, Backing& backing);
  Spot assemble_at(std::size_t offset, std::size_t size, std::size_t room, Backing& backing) {
    return spot_of(&steady_, steady_.assemble_at(offset, size, room, backing));
  }
  /// From any area, whatever its sizes.
  Spot scavenge(std::size_t size, const Accepts& accepts);

  /// The timeline must have been touched since the block's last use on this lane's stream.
  void free(const Spot& spot) {
    spot.area != nullptr ? spot.area->free(spot.run) : slots_.free(spot.slot);
  }

  /// Adds idle chunks to `chunks` until it has `count`. A steady layout keeps its own.
  void give(Grain grain, std::size_t count, Layout layout, const Accepts& accepts,
            std::vector<IdleChunk>& chunks);
  /// For a chunk that was given and then not mapped.
  void take_back(Grain grain, const IdleChunk& chunk);

  /// Chunks that were given stay mapped here until their epoch has passed.
  [[nodiscard]] bool has_old_mappings() const { return !donations_.empty(); }
  void unmap_passed();

  void shed_addresses();
  [[nodiscard]] bool is_empty() const;
  void list(std::vector<Stretch>& stretches) const;

  Owner owner;
  Timeline timeline;
  /// It hears of the blocks that are not tiny.
  Planner planner;
  /// Graphs may use all of its memory, live or not.
  bool pinned;
  /// Streams that the heap knows nothing of may still use its free memory.
  bool keeps_memory = false;
  /// It is in the list of those that may have old mappings.
  bool is_giving = false;
  std::uint64_t last_use = 0;

 private:
  /// Null for a slot.
  Area* area_for(std::size_t size, Layout layout) {
    if (is_tiny(size)) return &tiny_;
    if (layout == Layout::kSteady) return &steady_;
    return size < least_huge_ ? &packed_ : nullptr;
  }
  Spot spot_of(Area* area, Run* run) {
    return run != nullptr ? Spot{run->range.start, this, area, {run}} : Spot{};
  }
  Spot spot_of(Slot* slot) {
    return slot != nullptr ? Spot{slots_.start_of(*slot), this, nullptr, {.slot = slot}} : Spot{};
  }
  Spot uncut(Area& area, Run* run, Address start) {
    area.ensure_runs();
    return {start, this, &area, {run}};
  }
  Spot find_gap(std::size_t size);
  std::optional<Donation> donate(Grain grain, std::size_t count, Layout layout,
                                 const Accepts& accepts);

  ChunkSource& source_;
  std::size_t largest_tiny_;
  std::size_t least_huge_;
  Area tiny_;
  Area packed_;
  Area steady_;
  Slots slots_;
  std::array<std::vector<IdleChunk>, 2> unmapped_;  // By grain.
  std::multimap<Epoch, Donation> donations_;
};

}  // namespace trimtab::memory::device_heap
