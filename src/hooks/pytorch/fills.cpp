#include "hooks/pytorch/fills.hpp"

#include <atomic>

#include "hooks/load_watch.hpp"
#include "hooks/pytorch/check.hpp"
#include "hooks/pytorch/kernels.hpp"
#include "hooks/pytorch/route.hpp"
#include "hooks/pytorch/tripwires.hpp"
#include "hooks/settings.hpp"

namespace trimtab::hooks::pytorch {
namespace {

enum class Attachment : std::uint8_t { kNone, kAttached, kNotRecognised };

constinit std::atomic<Attachment> attachment = Attachment::kNone;
constinit std::atomic<bool> requested = false;

bool has_python_binding(const os::LoadedObjects& objects, std::uint64_t earlier) {
  bool found = false;
  objects.for_each_since(
      earlier, [&](const os::ElfObject& object) { found = found || is_python_binding(object); });
  return found;
}

void attach_if_imported(const os::LoadedObjects& objects, std::uint64_t earlier) {
  if (attachment != Attachment::kNone || !has_python_binding(objects, earlier)) return;
  objects.for_each_since(0, [](const os::ElfObject& object) {
    if (attachment != Attachment::kNone || !is_libtorch(object)) return;
    attachment = replace_kernels(object) ? Attachment::kAttached : Attachment::kNotRecognised;
  });
}

bool attach() {
  if (!settings().fills) return false;
  watch_loads(attach_if_imported, Vigilance::kAfterDlopen);
  return attachment == Attachment::kAttached;
}

void explain(os::Text& text) {
  std::array<char, 256> buffer{};
  os::Text differences(buffer.data(), buffer.size());
  list_differences(differences);
  if (!requested) {
    text << "Trimtab is not turned on: use `trimtab run` or enable()";
  } else if (!settings().fills) {
    text << "TRIMTAB_NO_FILLS is set";
  } else if (attachment != Attachment::kAttached) {
    text << "this build of PyTorch is not recognised";
  } else if (!kernels_are_ours()) {
    text << "another library has replaced PyTorch's kernels";
  } else if (differences.length() != 0) {
    text << "this PyTorch draws other values, so its own kernel stays, for " << differences.view();
  } else {
    text << "covered";
  }
}

constexpr Interface kInterface{
    .attach = attach,
    .set_treatment = set_treatment,
    .set_note = set_note,
    .lay_tripwires = lay_tripwires,
    .arm = arm,
    .set_watched = set_watched,
    .count_dropped = count_dropped,
};

}  // namespace

void route_fills() {
  requested = true;
  route_on_all_threads();
  attach();
}

void describe_fills(os::Text& json) {
  bool imported = false;
  os::with_loaded_objects(0, os::DuringFork::kWait, [&](const os::LoadedObjects& objects) {
    imported = has_python_binding(objects, 0);
  });
  if (!imported) return;
  explain(json << R"(, "fills": ")");
  json << "\"";
}

}  // namespace trimtab::hooks::pytorch

const trimtab::hooks::pytorch::Interface* trimtab_attach_pytorch(std::uint32_t revision) {
  using namespace trimtab::hooks::pytorch;
  return revision == kRevision ? &kInterface : nullptr;
}
