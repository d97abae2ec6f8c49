#pragma once

#include <optional>

#include "os/clock.hpp"

namespace trimtab::memory {

/// What the housekeeper does each time that it wakes, and how long it then sleeps.
class Rounds {
 public:
  Rounds();

  /// Returns the time until the next round, or nothing if there is no more to give back.
  std::optional<os::Duration> make();
  /// Whether the next round may be the last.
  [[nodiscard]] bool ends_period() const { return os::now() >= period_end_; }

 private:
  bool end_period(os::Duration now, os::Duration used);

  os::Duration nap_;
  os::Duration last_round_;
  os::Duration used_by_last_round_;
  os::Duration next_headroom_look_{};
  os::Duration period_end_;
  os::Duration used_before_period_;
};

}  // namespace trimtab::memory
