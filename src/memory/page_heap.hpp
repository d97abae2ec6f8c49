#pragma once

#include <cstddef>

#include "memory/claim.hpp"
#include "memory/page_source.hpp"
#include "memory/page_stock.hpp"
#include "memory/placement.hpp"
#include "memory/run_table.hpp"

namespace trimtab::memory {

/// The policy for large blocks: reuse a warm run where one fits, and where none does, move idle
/// pages under a new range before asking for more. Not thread-safe.
///
/// Sizes are multiples of the source's quantum, and alignments are at least that.
class PageHeap {
 public:
  PageHeap(PageSource& source, BlockMap& blocks, std::size_t limit)
      : source_(source),
        runs_(source.geometry().page_size),
        stock_(source, runs_, blocks, stats_, limit) {}

  /// A block out of a warm run, or null. It never calls the source.
  Run* reuse(std::size_t size, std::size_t alignment, bool zeroed);
  /// A block wherever it costs least, or null.
  Run* assemble(std::size_t size, std::size_t alignment, bool zeroed);

  /// Whether to grow for a request that another allocator could serve. Each reservation may end in
  /// a page that is mostly unused, and that too must stay within the source's spare limit.
  [[nodiscard]] bool should_grow(std::size_t size) const {
    const bool reserves_again =
        runs_.reservations() > 0 && runs_.vacant().best_fit(size) == nullptr;
    return runs_.reservations() * runs_.page_size() < source_.spare_limit() / 2 &&
           !source_.is_crowded(/*look_afresh=*/reserves_again);
  }

  /// `drop` gives the block's whole pages back instead of keeping them.
  void free(Run* run, bool drop = false);

  [[nodiscard]] bool resize_in_place(Run* run, std::size_t size);
  /// Moves a block's pages to a larger block, and frees it. Null leaves it as it was.
  Run* relocate(Run* run, std::size_t size);
  /// Whether `relocate` beats a copy.
  [[nodiscard]] bool worth_moving(const Run* run) const {
    return run->range.inner(runs_.page_size()).size >= 2 * runs_.page_size();
  }

  /// Gives back all that is cached, and returns how many bytes that was.
  std::size_t release_all();
  std::size_t release_idle() { return stock_.release_idle(SIZE_MAX); }
  /// Gives back what no block has needed since the last call.
  void release_unused();

  [[nodiscard]] const HeapStats& stats() const { return stats_; }
  [[nodiscard]] const RunTable& runs() const { return runs_; }
  [[nodiscard]] const PageStock& stock() const { return stock_; }

 private:
  [[nodiscard]] Use expected_use(std::size_t size, bool zeroed) const;
  Window vacant_window(std::size_t size, std::size_t alignment, std::size_t phase = 0);
  bool carry_pages(Run* run, Run* target);
  Run* count_live(Run* run);
  void settle() {
    if (source_.spare_limit() != SIZE_MAX) stock_.shed_spare();
  }

  PageSource& source_;
  HeapStats stats_;
  std::size_t largest_freed_ = 0;
  std::size_t least_idle_ = 0;  // Low-water marks since `release_unused`.
  std::size_t least_dirty_ = 0;
  RunTable runs_;
  PageStock stock_;
};

}  // namespace trimtab::memory
