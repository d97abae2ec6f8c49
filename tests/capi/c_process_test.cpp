#include <gtest/gtest.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "trimtab/trimtab.h"

namespace {

nlohmann::json stats() {
  std::string text(1 << 16, '\0');
  text.resize(trimtab_stats(text.data(), text.size()));
  return nlohmann::json::parse(text);
}

TEST(CProcess, TheVersionIsTheProjects) { EXPECT_STREQ(trimtab_version(), EXPECTED_VERSION); }

TEST(CProcess, StatsAreJsonAboutThisProcess) {
  const nlohmann::json all = stats();
  EXPECT_EQ(all.at("version"), EXPECTED_VERSION);
  EXPECT_EQ(all.at("pid"), getpid());
  EXPECT_TRUE(all.at("huge_pages").is_boolean());
  for (const char* key : {"live", "peak_live", "held", "peak_held", "allocations", "committed",
                          "moved", "released"}) {
    EXPECT_TRUE(all.at("memory").at(key).is_number_unsigned()) << key;
  }
}

TEST(CProcess, StatsAreCutShortAsSnprintfCuts) {
  const std::size_t length = trimtab_stats(nullptr, 0);
  for (const std::size_t capacity : {1UL, 2UL, length, length + 1}) {
    std::string text(length + 2, '#');
    EXPECT_EQ(trimtab_stats(text.data(), capacity), length);
    EXPECT_EQ(std::strlen(text.c_str()), capacity - 1);
    EXPECT_EQ(text[capacity], '#');
  }
}

TEST(CProcess, LinkingTrimtabLeavesMallocAlone) {
  const std::vector<char> block(std::size_t{8} << 20, 1);
  const nlohmann::json all = stats();
  EXPECT_EQ(all.at("mode"), "off");
  EXPECT_EQ(all.at("memory").at("allocations"), 0);
  EXPECT_NE(all.at("covered").at("malloc"), "covered");
  EXPECT_EQ(block.back(), 1);
}

// In a process of its own, since it cannot be undone.
TEST(CProcessDeathTest, EnablingTwiceIsEnablingOnce) {
  const auto enable_twice = [] {
    const trimtab_status first = trimtab_enable();
    const trimtab_status second = trimtab_enable();
    _exit(first == TRIMTAB_OK && second == TRIMTAB_OK && stats().at("mode") == "enable" ? 0 : 1);
  };
  EXPECT_EXIT(enable_twice(), testing::ExitedWithCode(0), "");
}

}  // namespace
