#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "memory/device_heap/lane.hpp"

namespace trimtab::memory::device_heap {

/// Finds each stream's lane.
class Lanes {
 public:
  explicit Lanes(ChunkSource& source);

  /// The default stream's, which is always there.
  [[nodiscard]] Lane& first() const { return *all_.front(); }
  [[nodiscard]] const std::vector<std::unique_ptr<Lane>>& all() const { return all_; }
  /// Those whose idle chunks any stream may take: neither pinned nor keeping their memory.
  [[nodiscard]] const std::vector<Lane*>& sharing() const { return sharing_; }
  /// Those that may have old mappings.
  [[nodiscard]] const std::vector<Lane*>& giving() const { return giving_; }

  /// The lane of a declared stream or the default one, or null. It asks the driver nothing.
  Lane* lasting(Stream stream) {
    return stream == recent_->owner.stream ? recent_ : find_lasting(stream);
  }
  void declare(Stream stream);
  void keep_memory(Lane& lane);

  /// For a stream that is neither declared nor being captured.
  Lane& transient(Stream stream, bool may_query);
  /// Whether the lane is that of a stream, which is not being captured.
  [[nodiscard]] bool serves(const Lane& lane, Stream stream) const;

  /// A pool has a lane for each branch of its captures.
  Lane& of_graph(GraphPool pool, Stream branch);
  /// Lets others have the idle memory of a pool whose graphs have ended.
  void unpin(GraphPool pool);

  /// Comes before a lane is asked for chunks.
  void note_giving(Lane& lane);
  /// Unmaps what has moved away, as far as its work is known to have ended.
  void unmap_passed(bool may_query);
  /// Blocks until the work on all free memory has ended, but for streams that are being captured.
  void drain();
  void shed_addresses();
  /// Forgets the lanes of released pools once others have taken all their memory.
  void drop_spent();

 private:
  Lane* find_lasting(Stream stream);
  Lane& add(const Lane::Owner& owner);
  void list_sharing();
  void forget_finished_givers();

  ChunkSource& source_;
  std::vector<std::unique_ptr<Lane>> all_;
  // A request walks these two and not `all_`, so that its cost does not grow with the streams.
  std::vector<Lane*> sharing_;
  std::vector<Lane*> giving_;
  std::unordered_map<Stream, Lane*> lasting_;
  std::vector<Lane*> transient_;
  Lane* recent_ = nullptr;
  std::uint64_t uses_ = 0;
};

}  // namespace trimtab::memory::device_heap
