#include "fill/stores.hpp"

#include <algorithm>
#include <atomic>

#include "os/units.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif
#if defined(__x86_64__) && __has_include(<sys/platform/x86.h>)
#include <sys/platform/x86.h>
#define TRIMTAB_AVX2 1
#endif

namespace trimtab::fills {
namespace {

using Narrow [[gnu::vector_size(16)]] = std::uint64_t;
// No wider, since 64-byte stores lower the clock of some processors, for the whole program.
using Wide [[gnu::vector_size(32)]] = std::uint64_t;

constexpr std::size_t kLine = 64;

// Memory's latency times one core's bandwidth is about 1 KiB. This leaves room for slower memory.
constexpr std::size_t kAhead = 2 * kKiB;

// From here x86's string instruction beats a loop. On Skylake they are level at 4 KiB.
[[maybe_unused]] constexpr std::size_t kStringSize = 8 * kKiB;

template <class Vector>
[[gnu::always_inline]] inline void set_line(std::byte* to, const Vector& vector) {
  for (std::size_t at = 0; at < kLine; at += sizeof vector) {
    std::memcpy(to + at, &vector, sizeof vector);
  }
}

// The way to the next line, cut to keep the pattern's phase.
std::size_t to_next_line(const std::byte* to, std::size_t period) {
  return round_down(kLine - address_of(to) % kLine, period);
}

// At least a line. The first and the last may overlap their neighbours. It prefetches nothing
// beyond the range, where another thread may be writing.
template <bool Prefetch, class Vector>
[[gnu::always_inline]] inline void set_lines(std::byte* to, std::size_t size, const Vector& vector,
                                             std::size_t period) {
  set_line(to, vector);
  std::size_t at = to_next_line(to, period);
  for (; Prefetch && at + kAhead + kLine < size; at += 2 * kLine) {
    __builtin_prefetch(to + at + kAhead, 1);
    __builtin_prefetch(to + at + kAhead + kLine, 1);
    set_line(to + at, vector);
    set_line(to + at + kLine, vector);
  }
  for (; at + 2 * kLine < size; at += 2 * kLine) {
    set_line(to + at, vector);
    set_line(to + at + kLine, vector);
  }
  if (at + kLine < size) set_line(to + at, vector);
  set_line(to + size - kLine, vector);
}

#ifdef TRIMTAB_AVX2
// glibc has the answer at hand. The compiler's own test would run CPUID at load, in every process.
constinit std::atomic<int> avx2_state = 0;

[[gnu::cold, gnu::noinline]] bool find_avx2() {
  const bool found = CPU_FEATURE_ACTIVE(AVX2);
  avx2_state.store(found ? 1 : -1, std::memory_order_relaxed);
  return found;
}

bool has_avx2() {
  const int state = avx2_state.load(std::memory_order_relaxed);
  return state > 0 || (state == 0 && find_avx2());
}

template <bool Prefetch>
[[gnu::target("avx2")]] void set_wide(std::byte* to, std::size_t size, std::uint64_t low,
                                      std::uint64_t high, std::size_t period) {
  set_lines<Prefetch>(to, size, Wide{low, high, low, high}, period);
}
#endif

template <bool Prefetch>
void set_vectors(std::byte* to, std::size_t size, const Pattern& pattern) {
#ifdef TRIMTAB_AVX2
  if (has_avx2()) return set_wide<Prefetch>(to, size, pattern.low, pattern.high, pattern.period);
#endif
  set_lines<Prefetch>(to, size, Narrow{pattern.low, pattern.high}, pattern.period);
}

void set_short(std::byte* to, std::size_t size, const Pattern& pattern) {
  const Narrow vector{pattern.low, pattern.high};
  for (; size >= sizeof vector; size -= sizeof vector, to += sizeof vector) {
    std::memcpy(to, &vector, sizeof vector);
  }
  // The period divides each of these pieces, so each starts the pattern afresh.
  for (const std::size_t piece : {8, 4, 2, 1}) {
    if ((size & piece) == 0) continue;
    std::memcpy(to, &pattern.low, piece);
    to += piece;
  }
}

void stream(std::byte* to, Narrow vector) {
#ifdef __x86_64__
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), reinterpret_cast<__m128i>(vector));
#else
  std::memcpy(to, &vector, sizeof vector);
#endif
}

// Streamed stores are not ordered with the one that tells other threads that the work is done.
void end_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

void set_streaming(std::byte* to, std::size_t size, const Pattern& pattern) {
  const Narrow vector{pattern.low, pattern.high};
  set_line(to, vector);
  for (std::size_t at = to_next_line(to, 1); at + kLine < size; at += kLine) {
    for (std::size_t part = 0; part < kLine; part += sizeof vector) stream(to + at + part, vector);
  }
  end_streaming();
  set_line(to + size - kLine, vector);
}

template <bool Stream>
void copy_lines(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t at = std::min(size, to_next_line(to, 1));
  std::memcpy(to, from, at);
  for (; at + kAhead < size; at += kLine) {
    __builtin_prefetch(from + at + kAhead);
    if (!Stream) __builtin_prefetch(to + at + kAhead, 1);
    for (std::size_t part = 0; part < kLine; part += sizeof(Narrow)) {
      Narrow vector;
      std::memcpy(&vector, from + at + part, sizeof vector);
      if (Stream) {
        stream(to + at + part, vector);
      } else {
        std::memcpy(to + at + part, &vector, sizeof vector);
      }
    }
  }
  if (Stream) end_streaming();
  std::memcpy(to + at, from + at, size - at);
}

}  // namespace

void set_pattern(std::byte* to, std::size_t size, const Pattern& pattern) {
  if (size < kLine) return set_short(to, size, pattern);
#ifdef __x86_64__
  if (size >= kStringSize && pattern.period <= 8 && address_of(to) % 8 == 0) {
    set_line(to + size - kLine, Narrow{pattern.low, pattern.high});
    std::size_t words = size / 8;
    asm volatile("rep stosq" : "+D"(to), "+c"(words) : "a"(pattern.low) : "memory");
    return;
  }
#endif
  set_vectors<false>(to, size, pattern);
}

void set_with(Method method, std::byte* to, std::size_t size, const Pattern& pattern) {
  if (method == Method::kPlain || size < kLine) {
    set_plain(to, size, pattern);
  } else if (method == Method::kStreaming && address_of(to) % pattern.period == 0) {
    set_streaming(to, size, pattern);
  } else {
    set_vectors<true>(to, size, pattern);
  }
}

void copy_with(Method method, std::byte* to, const std::byte* from, std::size_t size) {
  if (method == Method::kPlain) {
    std::memcpy(to, from, size);
  } else if (method == Method::kStreaming) {
    copy_lines<true>(to, from, size);
  } else {
    copy_lines<false>(to, from, size);
  }
}

}  // namespace trimtab::fills
