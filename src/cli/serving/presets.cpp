#include "cli/serving/presets.h"

#include "base/error.h"
#include "cli/flags/environment.h"
#include "cli/flags/values.h"
#include "text/text_file.h"

namespace quern::cli {
namespace {

// A comment begins a line or follows white space, so that a value such as `top_k;temp` stays whole.
std::string without_comment(std::string_view text) {
  for (size_t at = text.find_first_of("#;"); at != std::string_view::npos; at = text.find_first_of("#;", at + 1)) {
    if (at == 0 || text[at - 1] == ' ' || text[at - 1] == '\t') return trimmed(text.substr(0, at));
  }
  return trimmed(text);
}

// Quotes keep spaces and comment signs.
std::string value_of(std::string_view text) {
  const std::string value = trimmed(text);
  const size_t end = value.starts_with('"') || value.starts_with('\'') ? value.rfind(value[0]) : 0;
  return end > 0 && without_comment(value.substr(end + 1)).empty() ? value.substr(1, end - 1) : without_comment(value);
}

}  // namespace

std::vector<Preset> read_presets(const std::filesystem::path& path) {
  std::vector<Preset> presets = {{"*"}};
  size_t section = 0;
  int number = 0;
  for (const std::string& whole : split(read_text_file(path), '\n')) {
    ++number;
    const std::string line = without_comment(whole);
    if (line.empty()) continue;
    if (line.starts_with('[') && line.ends_with(']')) {
      const std::string name = trimmed(line.substr(1, line.size() - 2));
      if (name.empty()) fail("{}, line {}: the section has no name", path.string(), number);
      const auto key_of = [](const Preset& preset) { return hub::name_key(preset.name); };
      section = std::ranges::find(presets, hub::name_key(name), key_of) - presets.begin();
      if (section == presets.size()) presets.push_back({name});
      continue;
    }
    const size_t equals = line.find('=');
    if (equals == std::string::npos) fail("{}, line {}: it is neither [MODEL] nor flag = value", path.string(), number);
    const std::string key = flag_of_setting(trimmed(line.substr(0, equals)));
    if (key != "version") presets[section].settings.emplace_back(key, value_of(whole.substr(whole.find('=') + 1)));
  }
  return presets;
}

}  // namespace quern::cli
