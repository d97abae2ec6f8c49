#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "trimtab/memory/heap.hpp"

namespace trimtab {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::size_t kMiB = std::size_t{1} << 20;

TEST(CppHeap, BeyondTheLimitItThrowsABadAllocThatSaysWhy) {
  Heap heap({.limit = 8 * kMiB});
  const auto too_much = [&] { return heap.allocate(16 * kMiB); };
  EXPECT_THAT(too_much, ThrowsMessage<OutOfMemory>(HasSubstr("limit")));
  EXPECT_THROW(too_much(), std::bad_alloc);
  EXPECT_THROW(std::ignore = heap.allocate_zeroed(16 * kMiB), OutOfMemory);
  EXPECT_NE(heap.allocate(8 * kMiB), nullptr);
}

TEST(CppHeap, AnErrorKeepsItsMessageThroughLaterFailures) {
  Heap heap({.limit = 8 * kMiB});
  try {
    std::ignore = heap.allocate(16 * kMiB);
    FAIL() << "the limit was ignored";
  } catch (const OutOfMemory& error) {
    const std::string message = error.what();
    EXPECT_THROW(std::ignore = heap.allocate(8, 3), std::invalid_argument);
    EXPECT_EQ(error.what(), message);
  }
}

TEST(CppHeap, ReallocationKeepsTheContentsWhetherOrNotItSucceeds) {
  Heap heap({.limit = 16 * kMiB});
  auto* block = static_cast<char*>(heap.allocate_zeroed(4 * kMiB));
  block[4 * kMiB - 1] = 7;
  EXPECT_THROW(std::ignore = heap.reallocate(block, 32 * kMiB), OutOfMemory);
  block = static_cast<char*>(heap.reallocate(block, 8 * kMiB));
  EXPECT_EQ(block[0], 0);
  EXPECT_EQ(block[4 * kMiB - 1], 7);
  EXPECT_EQ(heap.stats().live, 8 * kMiB);
}

TEST(CppHeap, ContainersGiveBackAllThatTheyTook) {
  Heap heap;
  {
    std::pmr::map<int, std::pmr::vector<int>> rows(&heap);
    for (int value = 0; value < 200'000; ++value) rows[value % 3].push_back(value);
    EXPECT_EQ(rows.at(1).at(1000), 3001);
    EXPECT_GE(heap.stats().live, 200'000 * sizeof(int));
  }
  EXPECT_EQ(heap.stats().live, 0);
  EXPECT_GT(heap.release(), 0);
  EXPECT_EQ(heap.stats().held, 0);
}

TEST(CppHeap, AsAResourceItHonoursAlignmentAndEqualsOnlyItself) {
  Heap heap;
  Heap other;
  std::pmr::memory_resource& resource = heap;
  void* block = resource.allocate(24, 4096);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 4096, 0);
  resource.deallocate(block, 24, 4096);
  EXPECT_TRUE(resource.is_equal(heap));
  EXPECT_FALSE(resource.is_equal(other));
}

TEST(CppHeap, HeapsCountApart) {
  Heap first;
  const Heap second;
  ASSERT_NE(first.allocate(4 * kMiB), nullptr);
  EXPECT_EQ(first.stats().live, 4 * kMiB);
  EXPECT_EQ(second.stats().live, 0);
}

TEST(CppHeap, BlocksOutliveTheThreadThatAllocatedThem) {
  Heap heap;
  std::vector<void*> blocks;
  std::thread([&] {
    for (std::size_t size = 1; size < 4 * kMiB; size *= 3) blocks.push_back(heap.allocate(size));
  }).join();
  EXPECT_EQ(heap.stats().allocations, blocks.size());
  for (void* block : blocks) heap.deallocate(block);
  EXPECT_EQ(heap.stats().live, 0);
}

TEST(CppHeap, AThreadMayOutliveManyHeapsThatItUsed) {
  for (int round = 0; round < 300; ++round) {
    Heap heap;
    heap.deallocate(heap.allocate(64));
    ASSERT_NE(heap.allocate(64), nullptr);
    ASSERT_EQ(heap.stats().live, 64);
  }
}

}  // namespace
}  // namespace trimtab
