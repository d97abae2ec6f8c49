#include "cli/compare/checks.hpp"

#include <algorithm>

#include "cli/terminal.hpp"

namespace trimtab::cli {
namespace {

Check judge(Subject subject, const std::optional<Difference>& among_plain,
            const std::optional<Difference>& under_trimtab) {
  if (among_plain) return {subject, "", Verdict::kVaries, "", among_plain};
  if (under_trimtab) return {subject, "", Verdict::kDiffers, "", under_trimtab};
  return {subject, "", Verdict::kIdentical, "", std::nullopt};
}

std::string show_size(const Descriptor& file) { return show_bytes(lseek(file.get(), 0, SEEK_END)); }

std::optional<Difference> find_difference(const Descriptor& first, const Descriptor& other) {
  if (!first && !other) return std::nullopt;
  if (!first || !other) {
    const auto describe = [](const Descriptor& file) {
      return file ? "(" + show_size(file) + " written)" : "(not written)";
    };
    return Difference{describe(first), describe(other), std::nullopt};
  }
  const std::optional<Position> position = first_difference(first.get(), other.get());
  if (!position) return std::nullopt;
  return Difference{excerpt(first.get(), *position), excerpt(other.get(), *position), position};
}

}  // namespace

bool EndingChecker::has_seen(Side side, Ending ending) const {
  return std::find(seen_.begin(), seen_.end(), std::pair(side, ending)) != seen_.end();
}

Check EndingChecker::check() const {
  const Ending first = seen_.at(0).second;
  const auto find_on = [&](Side wanted) -> std::optional<Difference> {
    for (const auto& [side, ending] : seen_) {
      if (side == wanted && ending != first) {
        return Difference{first.describe(), ending.describe(), std::nullopt};
      }
    }
    return std::nullopt;
  };
  Check check = judge(Subject::kExitStatus, find_on(Side::kPlain), find_on(Side::kTrimtab));
  if (check.verdict == Verdict::kIdentical) {
    check.agreed = first.signal != 0 ? first.describe() : std::to_string(first.exit_status);
  }
  return check;
}

void ContentChecker::add(Side side, Descriptor content) {
  if (!first_) {
    first_ = std::move(content);
    return;
  }
  std::optional<Difference>& found = side == Side::kPlain ? among_plain_ : under_trimtab_;
  if (!found) found = find_difference(*first_, content);
}

Check ContentChecker::check(Subject subject, const std::string& file) const {
  Check check = judge(subject, among_plain_, under_trimtab_);
  check.file = file;
  if (check.verdict != Verdict::kIdentical) return check;
  if (first_ && *first_) {
    check.agreed = show_size(*first_);
  } else {
    check.verdict = Verdict::kNeverWritten;
  }
  return check;
}

}  // namespace trimtab::cli
