#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "os/system.hpp"
#include "os/units.hpp"

namespace trimtab::memory {

/// One `Entry`, zero at first, for every 2^Shift bytes of the address ranges that it covers.
/// `find` needs no lock; the owner serialises `cover`.
template <class Entry, unsigned Shift>
class AddressMap {
 public:
  constexpr AddressMap() = default;
  AddressMap(const AddressMap&) = delete;
  AddressMap& operator=(const AddressMap&) = delete;

  ~AddressMap() {
    for (auto& leaf : leaves_) os::free_bookkeeping(leaf.load(), kLeafBytes);
  }

  [[nodiscard]] Entry* find(Address address) const {
    const std::size_t index = address >> kLeafShift;
    if (index >= kLeafCount) return nullptr;
    Entry* leaf = leaves_[index].load(std::memory_order_acquire);
    return leaf == nullptr ? nullptr : leaf + offset(address);
  }

  /// For a covered address only.
  Entry& operator[](Address address) const {
    return leaves_[address >> kLeafShift].load(std::memory_order_relaxed)[offset(address)];
  }

  [[nodiscard]] bool cover(Range range) {
    const std::size_t last = (range.end() - 1) >> kLeafShift;
    if (last >= kLeafCount) return false;
    for (std::size_t index = range.start >> kLeafShift; index <= last; ++index) {
      if (leaves_[index].load(std::memory_order_relaxed) != nullptr) continue;
      auto* leaf = static_cast<Entry*>(os::allocate_bookkeeping(kLeafBytes));
      if (leaf == nullptr) return false;
      leaves_[index].store(leaf, std::memory_order_release);
    }
    return true;
  }

 private:
  // Linux hands out no address above 48 bits unless it is asked to. With 16 GiB to a leaf, the root
  // and the largest leaf are both small beside any `ulimit -v`, and only touched parts cost memory.
  static constexpr unsigned kAddressBits = 48;
  static constexpr unsigned kLeafShift = 34;
  static constexpr std::size_t kLeafCount = std::size_t{1} << (kAddressBits - kLeafShift);
  static constexpr std::size_t kLeafEntries = std::size_t{1} << (kLeafShift - Shift);
  static constexpr std::size_t kLeafBytes = kLeafEntries * sizeof(Entry);

  static std::size_t offset(Address address) { return (address >> Shift) & (kLeafEntries - 1); }

  std::array<std::atomic<Entry*>, kLeafCount> leaves_{};
};

}  // namespace trimtab::memory
