// Lists and removes cached models.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace quern::hub {

struct CachedModel {
  std::string name;  // OWNER/REPO, or for conversions of a local folder, the name of their folder in the cache
  int64_t bytes;     // with safetensors and unfinished downloads
  std::vector<std::string> models;  // the GGUF files that are ready
  bool has_safetensors = false;
};

// The folder of each entry, by its name.
std::map<std::string, std::filesystem::path> cached_folders();

// In the order of their names.
std::vector<CachedModel> cached_models();

// The folder of the conversions that `cached_models` lists as `name`, if that is a local folder's.
std::optional<std::filesystem::path> cached_conversions(const std::string& name);

// Removes an entry, or with OWNER/REPO:QUANT one of its models, and returns the bytes freed.
int64_t remove_cached_model(const std::string& name);

}  // namespace quern::hub
