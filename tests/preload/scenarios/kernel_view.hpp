// What the kernel says about this process: the evidence that does not rest on Trimtab's counters.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>

namespace scenario {

std::size_t page_size();
std::int64_t faults();
/// Bytes of anonymous memory in RAM, and the part of them that is on huge pages.
std::int64_t resident();
std::int64_t on_huge_pages();
std::int64_t address_space();
std::int64_t mapping_count();
/// Whether the page at `address` is mapped and in RAM.
bool in_memory(const void* address);

/// The VmFlags (see proc(5)) of every mapping that overlaps the range. "no-write", "file" and
/// "huge" are added for a mapping that is so.
std::set<std::string> mapping_flags(const void* start, std::size_t size);

std::int64_t thread_count();
/// The /proc directory of the housekeeping thread, or "".
std::string housekeeper();

/// The number after `key` in a file of "key: value" lines.
std::uint64_t field(const std::string& path, const std::string& key, int base = 10);

}  // namespace scenario
