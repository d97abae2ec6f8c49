#include "os/exec/program_file.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace trimtab::os {
namespace {

#ifdef __aarch64__
constexpr Elf64_Half kNativeMachine = EM_AARCH64;
#else
constexpr Elf64_Half kNativeMachine = EM_X86_64;
#endif

/// Real tables are far shorter. A damaged one must not hold up the call that will refuse it.
constexpr std::uint64_t kMostEntries = 4096;

std::uint32_t gnu_hash(std::string_view name) {
  std::uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  return hash;
}

int open_to_read(int directory, const char* path) {
  return static_cast<int>(
      syscall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
}

}  // namespace

ProgramFile::ProgramFile(int directory, const char* path)
    : descriptor_(*path == '\0' ? directory : open_to_read(directory, path)),
      is_own_descriptor_(*path != '\0' && descriptor_ >= 0) {}

ProgramFile::~ProgramFile() {
  if (is_own_descriptor_) syscall(SYS_close, descriptor_);
}

std::string_view ProgramFile::bytes_at(std::uint64_t offset, std::size_t count) {
  if (offset < buffer_start_ || count > buffer_size_ ||
      offset - buffer_start_ > buffer_size_ - count) {
    const long size = syscall(SYS_pread64, descriptor_, buffer_.data(), buffer_.size(), offset);
    buffer_start_ = offset;
    buffer_size_ = static_cast<std::size_t>(std::max(size, 0L));
  }
  const std::size_t skipped = offset - buffer_start_;
  return {buffer_.data() + skipped, std::min(count, buffer_size_ - skipped)};
}

std::string_view ProgramFile::string_at(std::uint64_t offset) {
  const std::string_view bytes = bytes_at(offset, buffer_.size());
  const std::size_t length = bytes.find('\0');
  return length == std::string_view::npos ? "" : std::string_view(bytes.begin(), length);
}

bool ProgramFile::read_native_header() {
  const std::optional header = read<Elf64_Ehdr>(0);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != kNativeMachine) {
    return false;
  }
  segments_ = header->e_phoff;
  segment_count_ = header->e_phnum;
  read_dynamic();
  return true;
}

template <class Accepts>
std::optional<Elf64_Phdr> ProgramFile::find_segment(Accepts accepts) {
  for (std::uint64_t index = 0; index < segment_count_; ++index) {
    const std::optional found = read<Elf64_Phdr>(segments_ + index * sizeof(Elf64_Phdr));
    if (!found || accepts(*found)) return found;
  }
  return std::nullopt;
}

std::optional<Elf64_Phdr> ProgramFile::segment(Elf64_Word type) {
  return find_segment([type](const Elf64_Phdr& each) { return each.p_type == type; });
}

void ProgramFile::read_dynamic() {
  const std::optional dynamic = segment(PT_DYNAMIC);
  for (std::uint64_t index = 0; dynamic && index < kMostEntries; ++index) {
    const std::optional entry = read<Elf64_Dyn>(dynamic->p_offset + index * sizeof(Elf64_Dyn));
    if (!entry || entry->d_tag == DT_NULL) return;
    if (entry->d_tag == DT_STRTAB) strings_ = entry->d_un.d_ptr;
    if (entry->d_tag == DT_GNU_HASH) hash_table_ = entry->d_un.d_ptr;
    if (entry->d_tag == DT_NEEDED && !first_needed_) first_needed_ = entry->d_un.d_val;
  }
}

std::optional<std::uint64_t> ProgramFile::offset_of(std::optional<Elf64_Addr> address) {
  if (!address) return std::nullopt;
  const std::optional holder = find_segment([&](const Elf64_Phdr& each) {
    return each.p_type == PT_LOAD && *address - each.p_vaddr < each.p_filesz;
  });
  if (!holder) return std::nullopt;
  return holder->p_offset + (*address - holder->p_vaddr);
}

std::string_view ProgramFile::first_needed() {
  const std::optional strings = offset_of(strings_);
  return strings && first_needed_ ? string_at(*strings + *first_needed_) : "";
}

bool ProgramFile::exports(std::string_view symbol) {
  struct Header {
    std::uint32_t buckets, first_symbol, filter_words, filter_shift;
  };
  constexpr std::uint64_t kWord = sizeof(std::uint32_t);
  const std::optional table = offset_of(hash_table_);
  if (!table) return false;
  const std::optional header = read<Header>(*table);
  if (!header || header->buckets == 0) return false;
  const std::uint64_t buckets = *table + sizeof(Header) + header->filter_words * sizeof(Elf64_Addr);
  const std::uint32_t hash = gnu_hash(symbol);
  const std::optional first = read<std::uint32_t>(buckets + hash % header->buckets * kWord);
  if (!first || *first == 0 || *first < header->first_symbol) return false;
  const std::uint64_t chain =
      buckets + header->buckets * kWord + (*first - header->first_symbol) * kWord;
  for (std::uint64_t index = 0; index < kMostEntries; ++index) {
    // An entry is a name's hash, whose lowest bit marks the end of the chain.
    const std::optional entry = read<std::uint32_t>(chain + index * kWord);
    if (entry && (*entry | 1) == (hash | 1)) return true;
    if (!entry || (*entry & 1) != 0) break;
  }
  return false;
}

}  // namespace trimtab::os
