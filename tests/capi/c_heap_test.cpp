#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <thread>

#include "trimtab/trimtab.h"

namespace {

using testing::HasSubstr;

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr std::size_t kLimit = 32 * kMiB;

bool all_are(const void* block, std::size_t size, char value) {
  const auto* bytes = static_cast<const char*>(block);
  return std::all_of(bytes, bytes + size, [&](char byte) { return byte == value; });
}

class CHeap : public testing::Test {
 public:
  void SetUp() override { ASSERT_EQ(trimtab_heap_create(kLimit, &heap), TRIMTAB_OK); }
  void TearDown() override { trimtab_heap_destroy(heap); }

  [[nodiscard]] void* allocate(std::size_t size, std::size_t alignment = 0) const {
    void* block = nullptr;
    EXPECT_EQ(trimtab_heap_allocate(heap, size, alignment, &block), TRIMTAB_OK)
        << trimtab_last_error();
    return block;
  }

  [[nodiscard]] trimtab_heap_stats stats() const {
    trimtab_heap_stats result{};
    EXPECT_EQ(trimtab_heap_get_stats(heap, &result, sizeof result), TRIMTAB_OK);
    return result;
  }

  trimtab_heap* heap = nullptr;
};

TEST_F(CHeap, BlocksHaveTheAlignmentAskedFor) {
  for (const std::size_t size : {0UL, 1UL, 1000UL, 300'000UL, 3 * kMiB}) {
    for (const std::size_t alignment : {0UL, 1UL, 64UL, 4096UL, 4 * kMiB}) {
      void* block = allocate(size, alignment);
      ASSERT_NE(block, nullptr);
      const std::size_t expected = alignment == 0 ? alignof(std::max_align_t) : alignment;
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % expected, 0) << size;
      std::memset(block, 1, size);
      trimtab_heap_deallocate(heap, block);
    }
  }
}

TEST_F(CHeap, ZeroedBlocksAreZeroWhenMemoryIsReused) {
  for (const std::size_t size : {100UL, 300'000UL, 5 * kMiB}) {
    void* block = allocate(size);
    std::memset(block, 1, size);
    trimtab_heap_deallocate(heap, block);
    ASSERT_EQ(trimtab_heap_allocate_zeroed(heap, size, 0, &block), TRIMTAB_OK);
    EXPECT_TRUE(all_are(block, size, 0)) << size;
  }
}

TEST_F(CHeap, ReallocationKeepsTheContents) {
  std::size_t size = 10;
  void* block = allocate(size);
  for (const std::size_t next : {5000UL, 3 * kMiB, 12 * kMiB, 300'000UL, 20UL}) {
    std::memset(block, 7, size);
    ASSERT_EQ(trimtab_heap_reallocate(heap, next, &block), TRIMTAB_OK);
    EXPECT_TRUE(all_are(block, std::min(size, next), 7)) << next;
    size = next;
  }
}

TEST_F(CHeap, AFailedReallocationChangesNothing) {
  void* const original = allocate(kMiB);
  std::memset(original, 7, kMiB);
  for (const std::size_t size : {2 * kLimit, SIZE_MAX}) {
    void* block = original;
    EXPECT_EQ(trimtab_heap_reallocate(heap, size, &block), TRIMTAB_OUT_OF_MEMORY);
    EXPECT_EQ(block, original);
  }
  EXPECT_TRUE(all_are(original, kMiB, 7));
}

TEST_F(CHeap, TheLimitRefusesUntilThereIsRoom) {
  void* first = allocate(20 * kMiB);
  void* second = nullptr;
  EXPECT_EQ(trimtab_heap_allocate(heap, 20 * kMiB, 0, &second), TRIMTAB_OUT_OF_MEMORY);
  EXPECT_THAT(trimtab_last_error(), HasSubstr("limit"));

  trimtab_heap_deallocate(heap, first);
  EXPECT_NE(allocate(kLimit), nullptr);
  EXPECT_LE(stats().peak_held, kLimit);
}

TEST_F(CHeap, SizesThatWouldOverflowAreOutOfMemory) {
  void* block = nullptr;
  for (const std::size_t size : {SIZE_MAX, SIZE_MAX - 4096, SIZE_MAX / 2 + 1}) {
    EXPECT_EQ(trimtab_heap_allocate(heap, size, 0, &block), TRIMTAB_OUT_OF_MEMORY);
    EXPECT_EQ(trimtab_heap_allocate_zeroed(heap, size, kMiB, &block), TRIMTAB_OUT_OF_MEMORY);
  }
  EXPECT_EQ(trimtab_heap_allocate(heap, 1, SIZE_MAX / 2 + 1, &block), TRIMTAB_OUT_OF_MEMORY);
}

TEST_F(CHeap, AnAlignmentMustBeAPowerOfTwo) {
  void* block = nullptr;
  for (const std::size_t alignment : {3UL, 48UL, SIZE_MAX}) {
    EXPECT_EQ(trimtab_heap_allocate(heap, 8, alignment, &block), TRIMTAB_INVALID_ARGUMENT);
    EXPECT_THAT(trimtab_last_error(), HasSubstr("power of two"));
  }
}

TEST_F(CHeap, NullArgumentsAreRefused) {
  void* block = nullptr;
  trimtab_heap_stats result{};
  EXPECT_EQ(trimtab_heap_create(0, nullptr), TRIMTAB_INVALID_ARGUMENT);
  EXPECT_EQ(trimtab_heap_allocate(nullptr, 8, 0, &block), TRIMTAB_INVALID_ARGUMENT);
  EXPECT_EQ(trimtab_heap_allocate(heap, 8, 0, nullptr), TRIMTAB_INVALID_ARGUMENT);
  EXPECT_EQ(trimtab_heap_allocate_zeroed(heap, 8, 0, nullptr), TRIMTAB_INVALID_ARGUMENT);
  EXPECT_EQ(trimtab_heap_reallocate(heap, 8, nullptr), TRIMTAB_INVALID_ARGUMENT);
  EXPECT_EQ(trimtab_heap_get_stats(nullptr, &result, sizeof result), TRIMTAB_INVALID_ARGUMENT);
  EXPECT_EQ(trimtab_heap_get_stats(heap, nullptr, sizeof result), TRIMTAB_INVALID_ARGUMENT);
  trimtab_heap_deallocate(heap, nullptr);
  trimtab_heap_destroy(nullptr);
  EXPECT_EQ(stats().allocations, 0);
}

TEST_F(CHeap, EachThreadHasItsOwnLastError) {
  void* block = nullptr;
  ASSERT_NE(trimtab_heap_allocate(heap, 8, 3, &block), TRIMTAB_OK);
  const std::string mine = trimtab_last_error();
  std::thread([&] {
    EXPECT_STREQ(trimtab_last_error(), "");
    ASSERT_NE(trimtab_heap_allocate(heap, 2 * kLimit, 0, &block), TRIMTAB_OK);
    EXPECT_NE(trimtab_last_error(), mine);
  }).join();
  EXPECT_EQ(trimtab_last_error(), mine);
}

TEST_F(CHeap, CountersFollowABlockFromAllocationToRelease) {
  void* block = allocate(8 * kMiB);
  EXPECT_EQ(stats().live, 8 * kMiB);
  EXPECT_EQ(stats().allocations, 1);
  const std::uint64_t held = stats().held;
  EXPECT_GE(held, 8 * kMiB);

  trimtab_heap_deallocate(heap, block);
  EXPECT_EQ(stats().live, 0);
  EXPECT_EQ(trimtab_heap_release(heap), held);

  const trimtab_heap_stats after = stats();
  EXPECT_EQ(after.held, 0);
  EXPECT_EQ(after.peak_live, 8 * kMiB);
  EXPECT_EQ(after.peak_held, held);
  EXPECT_EQ(after.committed, held);
  EXPECT_EQ(after.released, held);
}

TEST_F(CHeap, ACallerWithAShorterStructureGetsOnlyItsFields) {
  ASSERT_NE(allocate(4 * kMiB), nullptr);
  trimtab_heap_stats result{};
  result.held = 123;
  ASSERT_EQ(trimtab_heap_get_stats(heap, &result, offsetof(trimtab_heap_stats, held)), TRIMTAB_OK);
  EXPECT_EQ(result.live, 4 * kMiB);
  EXPECT_EQ(result.held, 123);
}

TEST_F(CHeap, ReleasingEverythingReachesThisHeap) {
  trimtab_heap_deallocate(heap, allocate(8 * kMiB));
  EXPECT_GE(trimtab_release(), 8 * kMiB);
  EXPECT_EQ(stats().held, 0);
}

using CHeapDeathTest = CHeap;

TEST_F(CHeapDeathTest, ABadFreeStopsTheProcess) {
  void* block = allocate(kMiB);
  int on_stack = 0;
  EXPECT_DEATH(trimtab_heap_deallocate(heap, &on_stack), "trimtab: .*invalid pointer");

  trimtab_heap* other = nullptr;
  ASSERT_EQ(trimtab_heap_create(0, &other), TRIMTAB_OK);
  EXPECT_DEATH(trimtab_heap_deallocate(other, block), "trimtab: .*invalid pointer");
  trimtab_heap_destroy(other);

  trimtab_heap_deallocate(heap, block);
  EXPECT_DEATH(trimtab_heap_deallocate(heap, block), "trimtab: .*double free");
}

}  // namespace
