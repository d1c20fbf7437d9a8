// llama-server's preset file: a section for each model and [*] for all, with a line `flag = value` for each setting.
#pragma once

#include <filesystem>

#include "hub/local_models.h"

namespace quern::cli {

struct Preset {
  std::string name;
  hub::Settings settings;
};

// In the file's order. Lines before the first section count as [*].
std::vector<Preset> read_presets(const std::filesystem::path& path);

}  // namespace quern::cli
