#include "memory/device_heap/paged_heap.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

#include "memory/resources/refusal.hpp"

namespace trimtab::memory {
namespace device_heap {
namespace {

// More than any device, and little enough for the index of runs.
constexpr std::size_t kLargestBlock = std::size_t{1} << 46;
// A reservation's room follows the heap's size, so that thousands of graph pools fit in a process's
// addresses, and a steady layout of any size is in one piece.
constexpr std::size_t kLeastRoom = 4 * kGiB;
// `cudaStreamPerThread`.
constexpr Address kPerThreadStream = 2;

}  // namespace

PagedHeap::PagedHeap(std::shared_ptr<Device> device)
    : HeapBackend({resources::MemoryKind::kDevice, device->ordinal()}, device.get()),
      source_(std::move(device)),
      lanes_(source_),
      graphs_(*order),
      waiting_(*order, lanes_, graphs_) {}

PagedHeap::~PagedHeap() {
  tidy();
  try {
    // Unlike `cudaFree`, unmapping does not wait, and live blocks may be in use on any stream.
    if (source_.held() != 0) source_.device().synchronize_all();
    waiting_.collect(/*block=*/true);  // Their streams may be another device's.
  } catch (const std::exception&) {    // NOLINT(bugprone-empty-catch)
    // The device has failed or shut down, so none of its work is left to wait for.
  }
}

void* PagedHeap::allocate(std::size_t request, Stream stream) {
  const std::scoped_lock lock(mutex_);
  if (request > kLargestBlock) run_out(request);
  const std::size_t size = round_up(request, resources::kAlignment);
  blocks_.make_room();
  rhythm_.note(size);
  Lane* lane = graphs_.is_capturing() ? nullptr : lanes_.lasting(stream);
  if (lane == nullptr) lane = &lane_for(stream);
  Lane* asker = lane->is_tiny(size) || lane->pinned ? nullptr : lane;
  const bool may_have_plan = asker != nullptr && lane->planner.is_awake();
  const std::size_t offset = may_have_plan ? ask_planner(lane->planner, size) : Planner::kNowhere;
  Block* block = parked_;
  if (block != nullptr && block->size == size && block->spot.lane == lane &&
      offset == Planner::kNowhere) {
    parked_ = nullptr;
  } else {
    block = new_block(*lane, stream, size, offset);
  }
  block->asker = asker;
  if (asker != nullptr) block->serial = lane->planner.note(size);

  blocks_.insert(block->spot.start, block);
  ++stats_.allocations;
  stats_.allocated += size;
  stats_.live += size;
  stats_.peak_live = std::max(stats_.peak_live, stats_.live);
  return pointer_to(block->spot.start);
}

inline std::size_t PagedHeap::ask_planner(Planner& planner, std::size_t size) {
  // A plan ends with its steady layout, and none begins within one.
  if (planner.has_plan() != (rhythm_.layout() == Layout::kSteady)) planner.sleep();
  const std::size_t offset = planner.suggest(size);
  if (offset != Planner::kNowhere) rhythm_.settle();
  return offset;
}

inline PagedHeap::Block* PagedHeap::new_block(Lane& lane, Stream stream, std::size_t size,
                                              std::size_t offset) {
  tidy();
  if (!records_.ensure(1)) throw std::bad_alloc();
  const bool is_planned = offset != Planner::kNowhere;
  const Spot spot = is_planned ? lane.find_at(offset, size) : lane.find(size, layout_of(lane));
  if (!spot) {
    const Spot made =
        is_planned ? find_room_at(lane, stream, size, offset) : find_room(lane, stream, size);
    return new (records_.take()) Block{made, size, stream};
  }
  auto* block = new (records_.take()) Block{spot, size, stream};
  if (spot.area != nullptr) uncut_ = block;
  return block;
}

Lane& PagedHeap::lane_for(Stream stream) {
  if (const Graphs::Branch branch = graphs_.branch_of(stream)) {
    return lanes_.of_graph(branch.pool, branch.stream);
  }
  Lane* lane = lanes_.lasting(stream);
  return lane != nullptr ? *lane : lanes_.transient(stream, /*may_query=*/!graphs_.is_capturing());
}

Turn PagedHeap::begin_turn(Lane& lane, Stream stream) {
  const Turn turn{lane, stream, /*may_query=*/!lane.pinned && !graphs_.is_capturing()};
  if (turn.may_query) catch_up(/*block=*/false);
  return turn;
}

template <class Assemble>
Spot PagedHeap::with_supply(const Turn& turn, std::size_t size, Layout donors, Assemble assemble) {
  Supply supply(source_, lanes_, turn, donors);
  const std::size_t room = std::max(kLeastRoom, turn.lane.pinned ? size : 4 * source_.held());
  const Spot spot = assemble(room, supply);
  stats_.moved += supply.moved();
  if (!spot || turn.lane.pinned) return spot;
  try {
    const bool moved = supply.moved() + supply.discarded() != 0;
    rhythm_.missed(stats_.live + size, moved, source_, turn.lane.planner);
  } catch (...) {
    turn.lane.free(spot);
    throw;
  }
  return spot;
}

Spot PagedHeap::find_room_at(Lane& lane, Stream stream, std::size_t size, std::size_t offset) {
  const auto assemble = [&](std::size_t room, Supply& supply) {
    return lane.assemble_at(offset, size, room, supply);
  };
  const Turn turn = begin_turn(lane, stream);
  for (; offset != Planner::kNowhere; offset = lane.planner.note_conflict()) {
    if (const Spot spot = with_supply(turn, size, Layout::kSteady, assemble)) return spot;
  }
  return find_room(lane, stream, size);
}

Spot PagedHeap::find_room(Lane& lane, Stream stream, std::size_t size) {
  const Turn turn = begin_turn(lane, stream);
  Spot spot = try_to_place(turn, size, rhythm_.layout());
  if (!spot && size <= source_.headroom() + (source_.held() - stats_.live)) {
    spot = place_in_shortage(turn, size);
  }
  if (!spot) run_out(size);
  return spot;
}

Spot PagedHeap::try_to_place(const Turn& turn, std::size_t size, Layout donors) {
  const Layout layout = layout_of(turn.lane);
  if (const Spot spot = turn.lane.find(size, layout)) return Lane::cut(spot, size);
  return with_supply(turn, size, donors, [&](std::size_t room, Supply& supply) {
    return turn.lane.assemble(size, layout, room, supply);
  });
}

/// Each step costs the program more than the last.
Spot PagedHeap::place_in_shortage(const Turn& turn, std::size_t size) {
  source_.lower_water();
  if (!turn.lane.pinned) waiting_.follow(turn.lane, turn.stream);
  if (const Spot spot = try_to_place(turn, size, rhythm_.layout())) return spot;

  rhythm_.tighten();
  if (const Spot spot = try_to_place(turn, size, Layout::kTight)) return spot;

  ++stats_.retries;
  catch_up(/*block=*/true);
  lanes_.shed_addresses();
  if (const Spot spot = try_to_place(turn, size, Layout::kTight)) return spot;

  // What is left are the free parts of chunks. A graph can have only those of its own lane.
  for (const auto& lane : lanes_.all()) {
    const bool own = lane.get() == &turn.lane;
    if (!own && (!turn.may_take_from(*lane) || turn.lane.pinned)) continue;
    const auto is_safe = [&](Epoch epoch) { return own || lane->timeline.has_passed(epoch); };
    if (const Spot spot = lane->scavenge(size, is_safe)) return spot;
  }
  discard_idle(&turn.lane);
  return {};
}

void PagedHeap::catch_up(bool block) {
  graphs_.collect(block, [this](GraphPool pool) {
    lanes_.unpin(pool);
    waiting_.graphs_ended(pool);
  });
  waiting_.collect(block);
  if (block) lanes_.drain();
  lanes_.unmap_passed(/*may_query=*/true);
}

void PagedHeap::deallocate(void* block, Stream stream) noexcept {
  const std::scoped_lock lock(mutex_);
  Block* freed = blocks_.remove(address_of(block)).value_or(nullptr);
  if (freed == nullptr) stop_at_unknown_block(kName, block);
  ++stats_.frees;
  stats_.live -= freed->size;
  if (freed->asker != nullptr) freed->asker->planner.note_free(freed->size, freed->serial);
  Lane& lane = *freed->spot.lane;
  if (!lane.owner.lasting || lane.owner.stream != stream || !other_streams_.empty() ||
      graphs_.is_capturing()) {
    tidy();
    free_in_general(freed->spot, stream);
    return records_.give(freed);
  }
  lane.timeline.touch_lasting();
  if (freed != uncut_) tidy();
  parked_ = freed;
}

void PagedHeap::free_in_general(const Spot& spot, Stream stream) noexcept {
  try {
    std::vector<Stream> users = other_streams_.take(spot.start, stream);
    if (users.empty()) return waiting_.free(spot, {&stream, 1});
    users.push_back(stream);
    waiting_.free(spot, users);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The block stays out of use.
  }
}

void PagedHeap::record_stream(void* block, Stream stream) {
  const std::scoped_lock lock(mutex_);
  if (!blocks_.contains(address_of(block))) refuse_unknown_block(kName, block);
  other_streams_.add(address_of(block), stream);
}

std::size_t PagedHeap::release() {
  const std::scoped_lock lock(mutex_);
  tidy();
  if (!graphs_.is_capturing()) catch_up(/*block=*/true);
  rhythm_.restart();
  return discard_idle(nullptr);
}

/// As far as their work is known to have ended. With no `asker`, no lane keeps its memory.
std::size_t PagedHeap::discard_idle(Lane* asker) {
  const Turn turn{asker != nullptr ? *asker : lanes_.first(), nullptr, /*may_query=*/false,
                  /*is_release=*/asker == nullptr};
  Supply supply(source_, lanes_, turn, Layout::kTight);
  supply.discard(Grain::kLarge, SIZE_MAX);
  supply.discard(Grain::kPage, SIZE_MAX);
  source_.lower_water();
  lanes_.shed_addresses();
  lanes_.drop_spent();
  return supply.discarded();
}

void PagedHeap::declare_stream(Stream stream, bool keeps_memory) {
  if (address_of(stream) == kPerThreadStream) {
    throw std::invalid_argument(
        "the per-thread default stream cannot be declared: it is another stream on each thread");
  }
  const std::scoped_lock lock(mutex_);
  lanes_.declare(stream);
  if (!keeps_memory) return;
  Lane& lane = *lanes_.lasting(stream);
  lanes_.keep_memory(lane);
  if (stream != nullptr) lane.timeline.cover_default();
}

void PagedHeap::enable_peer_access(int peer) {
  const std::scoped_lock lock(mutex_);
  source_.add_peer(peer);
}

GraphPool PagedHeap::create_graph_pool() {
  const std::scoped_lock lock(mutex_);
  return graphs_.create();
}

void PagedHeap::begin_capture(GraphPool pool, Stream stream) {
  const std::scoped_lock lock(mutex_);
  if (!graphs_.is_capturing() && order->capture_of(stream) == 0) {
    // The capture can take only what is known to be out of use by now.
    tidy();
    catch_up(/*block=*/false);
    lanes_.drop_spent();
    for (const auto& lane : lanes_.all()) {
      lane->timeline.seal(lane->timeline.latest());
      lane->timeline.poll();
    }
  }
  graphs_.begin(pool, stream);
}

void PagedHeap::end_capture(Stream stream) {
  const std::scoped_lock lock(mutex_);
  tidy();
  waiting_.capture_ended(graphs_.end(stream));
}

void PagedHeap::release_graph_pool(GraphPool pool, Stream stream) {
  const std::scoped_lock lock(mutex_);
  graphs_.release(pool, stream);
}

}  // namespace device_heap

std::unique_ptr<HeapBackend> paged_backend(std::shared_ptr<Device> device) {
  return std::make_unique<device_heap::PagedHeap>(std::move(device));
}

}  // namespace trimtab::memory
