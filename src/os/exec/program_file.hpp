#pragma once

#include <elf.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace trimtab::os {

/// A script or an ELF file on disk, read through a small buffer. It is safe after vfork and in a
/// signal handler, and has no point of cancellation. What lies outside the file is absent.
class ProgramFile {
 public:
  /// As `execveat` names it: with an empty `path`, `directory` is the file itself.
  ProgramFile(int directory, const char* path);
  ProgramFile(const ProgramFile&) = delete;
  ProgramFile& operator=(const ProgramFile&) = delete;
  ~ProgramFile();

  /// Up to `count` bytes, and at most 512. Any further call may overwrite them.
  std::string_view bytes_at(std::uint64_t offset, std::size_t count);
  /// The same for a string. It is followed by a NUL, or else it is empty.
  std::string_view string_at(std::uint64_t offset);

  /// Whether it is an ELF file for this process's processor and word size. If not, the functions
  /// below find nothing.
  bool read_native_header();
  std::optional<Elf64_Phdr> segment(Elf64_Word type);
  /// The first library that it needs, as `string_at` gives it.
  std::string_view first_needed();
  /// By GNU's hash table alone, so one name in some hundred million is found though it is absent.
  bool exports(std::string_view symbol);

 private:
  template <class Record>
  std::optional<Record> read(std::uint64_t offset) {
    const std::string_view bytes = bytes_at(offset, sizeof(Record));
    if (bytes.size() != sizeof(Record)) return std::nullopt;
    Record record;
    std::memcpy(&record, bytes.data(), bytes.size());
    return record;
  }
  template <class Accepts>
  std::optional<Elf64_Phdr> find_segment(Accepts accepts);
  void read_dynamic();
  std::optional<std::uint64_t> offset_of(std::optional<Elf64_Addr> address);

  int descriptor_;
  bool is_own_descriptor_;
  Elf64_Off segments_ = 0;
  Elf64_Half segment_count_ = 0;
  std::optional<Elf64_Addr> strings_;
  std::optional<Elf64_Addr> hash_table_;
  std::optional<Elf64_Xword> first_needed_;
  std::uint64_t buffer_start_ = 0;
  std::size_t buffer_size_ = 0;
  std::array<char, 512> buffer_;
};

}  // namespace trimtab::os
