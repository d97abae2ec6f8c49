#include "cli/terminal.hpp"

#include <gtest/gtest.h>

namespace trimtab::cli {
namespace {

TEST(Printable, LeavesTextInAnyLanguage) {
  EXPECT_EQ(printable("naïve 日本語 🙂 a\\b"), "naïve 日本語 🙂 a\\b");
}

TEST(Printable, EscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(printable(std::string("\x1b[2J\r\n\0\x7f", 8)), R"(\x1b[2J\r\n\x00\x7f)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\xc2\x9b)");          // The one-character form of ESC [.
  EXPECT_EQ(printable("\xe2\x80\x8f"), R"(\xe2\x80\x8f)");  // Right-to-left mark.
}

TEST(Printable, EscapesWhatIsNotUtf8) {
  EXPECT_EQ(printable("\xff\xe6\x97"), R"(\xff\xe6\x97)");
  EXPECT_EQ(printable("\xc0\xaf"), R"(\xc0\xaf)");                  // Overlong.
  EXPECT_EQ(printable("\xed\xa0\x80"), R"(\xed\xa0\x80)");          // Surrogate.
  EXPECT_EQ(printable("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");  // Past the last code point.
}

TEST(ShellWords, QuotesOnlyWhatNeedsIt) {
  EXPECT_EQ(shell_words({"python", "--lr=1e-3", "", "a b", "it's", "$x", "a\n'"}),
            R"(python --lr=1e-3 '' 'a b' 'it'\''s' '$x' $'a\n\'')");
}

}  // namespace
}  // namespace trimtab::cli
