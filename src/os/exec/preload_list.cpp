#include "os/exec/preload_list.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <span>

namespace trimtab::os {
namespace {

constexpr std::string_view kAssignment = "LD_PRELOAD=";

std::span<char* const> variables_of(char* const* environment) {
  std::size_t count = 0;
  while (environment != nullptr && environment[count] != nullptr) ++count;
  return {environment, count};
}

std::optional<std::string_view> list_in(const char* variable) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the length is given.
  if (std::strncmp(variable, kAssignment.data(), kAssignment.size()) != 0) return std::nullopt;
  return variable + kAssignment.size();
}

}  // namespace

bool is_our_library(std::string_view path) {
  const std::string_view name = file_name(path);
  return std::ranges::any_of(std::array{kPreloadLibrary, kPreloadLibraryWithNew}, [&](auto ours) {
    return name.starts_with(ours) &&
           name.find_first_not_of(".0123456789", ours.size()) == std::string_view::npos;
  });
}

std::string_view take_entry(std::string_view& list) {
  // The dynamic loader splits at both, and has no way to escape either.
  constexpr std::string_view kSeparators = " :";
  list.remove_prefix(std::min(list.find_first_not_of(kSeparators), list.size()));
  const std::size_t length = std::min(list.find_first_of(kSeparators), list.size());
  const std::string_view entry(list.begin(), list.begin() + length);
  list.remove_prefix(entry.size());
  return entry;
}

char* copy_other_entries(std::string_view list, char* copy) {
  char* end = copy;
  for (std::string_view entry; !(entry = take_entry(list)).empty();) {
    if (is_our_library(entry)) continue;
    if (end != copy) *end++ = ':';
    end = std::ranges::copy(entry, end).out;
  }
  return end;
}

std::string_view preload_list_of(char* const* environment) {
  std::string_view last;
  for (const char* variable : variables_of(environment)) last = list_in(variable).value_or(last);
  return last;
}

std::size_t room_without_preload(char* const* environment) {
  std::size_t room = sizeof(char*);
  for (const char* variable : variables_of(environment)) {
    room += sizeof(char*) + (list_in(variable) ? std::strlen(variable) + 1 : 0);
  }
  return room;
}

char* const* copy_without_preload(char* const* environment, void* room) {
  const std::span variables = variables_of(environment);
  char** const copy = static_cast<char**>(room);
  char** next = copy;
  char* text = reinterpret_cast<char*>(copy + variables.size() + 1);
  for (char* variable : variables) {
    if (const std::optional list = list_in(variable)) {
      char* const value = std::ranges::copy(kAssignment, text).out;
      char* const end = copy_other_entries(*list, value);
      if (end == value) continue;
      *end = '\0';
      variable = text;
      text = end + 1;
    }
    *next++ = variable;
  }
  *next = nullptr;
  return copy;
}

}  // namespace trimtab::os
