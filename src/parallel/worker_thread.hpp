#pragma once

#include <cstdint>

#include "parallel/time.hpp"

namespace trimtab::parallel {

/// What a worker's thread tells the kernel about itself: its name, signals and processors.
class WorkerThread {
 public:
  WorkerThread();

  /// Before each job: follows the process's affinity, and gets out of the way of the thread that
  /// made the offer.
  void settle(int offered_from_cpu);

 private:
  void follow_affinity();
  void move_off(int cpu);

  std::uint32_t affinity_reading_ = 0;
  Instant next_move_ = 0;
};

}  // namespace trimtab::parallel
