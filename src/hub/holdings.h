// Looks after what the cache holds.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace quern::hub {

struct Holding {
  std::string name;  // OWNER/REPO, or for conversions of a local folder, the name of their folder in the cache
  int64_t bytes;     // with safetensors and unfinished downloads
  std::vector<std::string> models;  // the GGUF files that are ready
};

// In the order of their names.
std::vector<Holding> holdings();

// Removes a holding, or with OWNER/REPO:QUANT one of its models, and returns the bytes freed.
int64_t remove_holding(const std::string& name);

}  // namespace quern::hub
