#include "memory/referrals.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "memory/glibc_heap.hpp"
#include "os/residency.hpp"
#include "os/sandbox.hpp"
#include "os/system.hpp"

namespace trimtab::memory {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

/// Less than this is within the 16 MiB that a program may lose, and mostly in small pieces.
constexpr std::size_t kLeastSpareToLend = 6 * kMiB;

/// glibc takes 10 ns for a block that it has at hand. A look takes 1 µs, and a sparse block's retry
/// in the heap 15. Pauses double, so a change is noticed within as many blocks as came before it.
constexpr int kMostBlocksBetweenLooks = 32767;
constexpr std::uint8_t kLoansBetweenLooks = 8;

/// With no block in between that glibc had at hand. A loop of temporaries takes as many rounds.
constexpr int kRefaultsToServe = 3;

/// The heap clears every such block, which a kind is not worth once glibc would have stopped
/// trimming.
constexpr int kRecycledToLeave = 16;

/// Each thread's arena is made of heaps of this size and alignment, in any order.
constexpr std::size_t kArenaHeapSize = 64 * kMiB;

/// What a block lacks is at its end, where glibc has extended its heap for it.
bool is_fresh(Range block) {
  constexpr std::size_t kSample = 64 * kKiB;
  const os::KeptErrno kept;
  const Address end = block.inner(os::base_page_size()).end();
  return os::resident_bytes({end - kSample, kSample}) < kSample / 2;
}

/// glibc's heaps grow upwards.
bool was_reached_before(Address block, Address earlier) {
  return block <= earlier &&
         (block / kArenaHeapSize == earlier / kArenaHeapSize || earlier < address_of(sbrk(0)));
}

}  // namespace

bool Referrals::leaves_to_glibc(BlockKind kind, bool is_ordinary) {
  const bool leaves = decide(kind, is_ordinary);
  if (leaves) add_to_count(kind);
  return leaves;
}

void Referrals::add_to_count(BlockKind kind) {
  kinds_[kind].count.store(kinds_[kind].count.load(kRelaxed) + 1, kRelaxed);
}

std::uint64_t Referrals::count() const {
  std::uint64_t total = 0;
  for (const Record& record : kinds_) total += record.count.load(kRelaxed);
  return total;
}

bool Referrals::decide(BlockKind kind, bool is_ordinary) {
  Record& record = kinds_[kind];
  const Verdict verdict = record.verdict.load(kRelaxed);
  if (verdict == Verdict::kRefaulted || (verdict == Verdict::kNone && !is_ordinary)) {
    return false;
  }
  if (const std::uint16_t left = record.left.load(kRelaxed); left != 0) {
    record.left.store(left - 1, kRelaxed);
    return true;
  }
  const auto pause = static_cast<std::uint16_t>(
      std::min(2 * record.pause.load(kRelaxed) + 1, kMostBlocksBetweenLooks));
  record.pause.store(pause, kRelaxed);
  record.left.store(pause, kRelaxed);
  // Now and then a sparse kind comes to the heap again, which sees whether it has become dense.
  if (verdict == Verdict::kSparse) return false;
  thread.kind = kind;
  thread.look = Look::kForRefault;
  return true;
}

bool Referrals::may_lend(std::size_t size) {
  const std::size_t spare = glibc_heap::spare();
  return spare >= std::max(size, kLeastSpareToLend) &&
         (size < thread.refused_size || spare >= thread.spare_at_refusal + kLeastSpareToLend);
}

void Referrals::note_loan(BlockKind kind) {
  add_to_count(kind);
  if (thread.loans++ % kLoansBetweenLooks == 0) thread.look = Look::kAtLoan;
}

void Referrals::look_at(Range block) {
  const Look look = std::exchange(thread.look, Look::kNone);
  if (os::is_sandboxed()) return;
  const bool fresh = is_fresh(block);
  if (look == Look::kAtLoan) {
    if (!fresh) return;
    thread.loans = 0;
    thread.refused_size = block.size / 2;
    thread.spare_at_refusal = glibc_heap::spare();
    return;
  }
  Record& record = kinds_[thread.kind];
  if (!fresh) return record.streak.store(0, kRelaxed);
  if (!was_reached_before(block.start, std::exchange(thread.last_fresh, block.start))) return;
  record.pause.store(0, kRelaxed);
  record.left.store(0, kRelaxed);
  if (record.streak.fetch_add(1, kRelaxed) + 1 < kRefaultsToServe) return;
  record.streak.store(0, kRelaxed);
  reach(thread.kind, Verdict::kRefaulted);
}

void Referrals::note_served(BlockKind kind, bool is_fresh) {
  Record& record = kinds_[kind];
  if (record.verdict.load(kRelaxed) != Verdict::kRefaulted) return;
  if (!is_fresh && record.streak.fetch_add(1, kRelaxed) + 1 < kRecycledToLeave) return;
  record.streak.store(0, kRelaxed);
  if (!is_fresh) record.verdict.store(Verdict::kNone, kRelaxed);
}

void Referrals::reach(BlockKind kind, Verdict verdict) {
  Record& record = kinds_[kind];
  if (record.verdict.load(kRelaxed) < verdict) record.verdict.store(verdict, kRelaxed);
}

void Referrals::note_dense(BlockKind kind) {
  Record& record = kinds_[kind];
  if (record.verdict.load(kRelaxed) == Verdict::kSparse)
    record.verdict.store(Verdict::kNone, kRelaxed);
}

}  // namespace trimtab::memory
