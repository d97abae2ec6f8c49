#include "memory/device_heap/lanes.hpp"

#include <gtest/gtest.h>

#include "memory/device/simulated_device.hpp"
#include "memory/device_heap/supply.hpp"

namespace trimtab::memory::device_heap {
namespace {

TEST(Lanes, ARequestWalksNoneThatKeepTheirMemoryOrArePinned) {
  ChunkSource source(std::make_shared<SimulatedDevice>(8 * kGiB));
  Lanes lanes(source);
  for (std::size_t number = 1; number <= 200; ++number) {
    Stream stream = pointer_to(number * resources::kAlignment);
    lanes.of_graph(GraphPool{number}, stream);
    lanes.declare(stream);
    Lane& lane = *lanes.lasting(stream);
    lanes.keep_memory(lane);

    lanes.unmap_passed(/*may_query=*/true);
    Supply supply(source, lanes, {lane, stream, /*may_query=*/true}, Layout::kTight);
    ASSERT_TRUE(lane.assemble(4 * kMiB, Layout::kTight, kGiB, supply));
    ASSERT_EQ(lanes.sharing().size(), 1U);
    ASSERT_LE(lanes.giving().size(), 2U);
  }
  lanes.unpin(GraphPool{1});
  EXPECT_EQ(lanes.sharing().size(), 2U);
}

}  // namespace
}  // namespace trimtab::memory::device_heap
