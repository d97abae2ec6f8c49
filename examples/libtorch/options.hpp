// The command line of llama.cpp.
#pragma once

#include <charconv>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

struct Shape {
  std::int64_t layers = 32;
  std::int64_t width = 4096;
  std::int64_t hidden = 14336;
  std::int64_t kv_width = 1024;
  std::int64_t vocabulary = 128256;
};

struct Options {
  Shape shape;
  std::int64_t builds = 1;
  bool skip_init = false;
  std::string load;
  std::string save;
};

inline std::int64_t parse_count(const std::string& option, const std::string& text) {
  std::int64_t count = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1) {
    throw std::invalid_argument(option + " takes a positive whole number, not '" + text + "'");
  }
  return count;
}

inline Options parse_options(const std::vector<std::string>& words) {
  Options options;
  const std::map<std::string, std::int64_t*> counts{
      {"--layers", &options.shape.layers},         {"--width", &options.shape.width},
      {"--hidden", &options.shape.hidden},         {"--kv-width", &options.shape.kv_width},
      {"--vocabulary", &options.shape.vocabulary}, {"--builds", &options.builds}};
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string& option = *word;
    const bool has_value = word + 1 != words.end();
    if (option == "--skip-init") {
      options.skip_init = true;
    } else if (has_value && (option == "--load" || option == "--save")) {
      (option == "--load" ? options.load : options.save) = *++word;
    } else if (has_value && counts.contains(option)) {
      *counts.at(option) = parse_count(option, *++word);
    } else {
      throw std::invalid_argument(
          "cannot use '" + option +
          "'. The options are --layers N, --width N, --hidden N, --kv-width N, --vocabulary N, "
          "--builds N, --skip-init, --load FILE and --save FILE");
    }
  }
  if (options.skip_init && options.load.empty() && !options.save.empty()) {
    throw std::invalid_argument("--skip-init leaves nothing to --save without --load");
  }
  return options;
}
