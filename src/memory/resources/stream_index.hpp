#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "memory/resources/lane.hpp"
#include "memory/stream_order.hpp"

namespace trimtab::memory {

/// What a cache keeps for one stream.
struct StreamState {
  std::uint64_t id = 0;
  /// Follows the last use of every piece. The default stream has none: it is never destroyed, so
  /// its event can be recorded when it is needed.
  StreamOrder::Event event = StreamOrder::Event::kNone;
  /// Two streams can exchange their lanes without touching a piece.
  std::unique_ptr<Lane> lane = std::make_unique<Lane>();

  // The index's own. No piece of the lane is over `bound`, and none of the subtree over `most`.
  std::size_t bound = 0;
  std::size_t most = 0;
  StreamState* left = nullptr;
  StreamState* right = nullptr;
};

/// Finds a stream by its id, or the first that has a piece of some size, in logarithmic time. It is
/// a treap by id. Its bounds are only made exact when a search finds one too high, so taking a
/// piece costs nothing here, and most frees cost one comparison.
class StreamIndex {
 public:
  /// Null if it has none.
  [[nodiscard]] StreamState* find(std::uint64_t id) const;
  StreamState& add(std::uint64_t id);
  /// After its lane has got a piece.
  void note_growth(StreamState& state) noexcept {
    if (state.bound != SIZE_MAX) lift_bounds(state);
  }
  /// The stream with the lowest id that has a piece of `size` bytes or more, or null.
  StreamState* first_with(std::size_t size) noexcept;

  [[nodiscard]] const std::vector<std::unique_ptr<StreamState>>& all() const { return all_; }

  template <class Test>
  void erase_if(Test test) {
    std::erase_if(all_, [&](const auto& state) { return test(*state); });
    rebuild();
  }

 private:
  void lift_bounds(StreamState& state) noexcept;
  void rebuild() noexcept;

  std::vector<std::unique_ptr<StreamState>> all_;
  StreamState* root_ = nullptr;
};

}  // namespace trimtab::memory
