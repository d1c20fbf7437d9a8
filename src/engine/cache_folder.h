// A folder of saved prefix caches, which any number of models and settings may share. Each has a file of its own:
//
//     NAME-FINGERPRINT-STAMP.cache
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "engine/engine.h"

namespace quern {

class CacheFolder {
 public:
  // Makes the folder if need be. `name` is that of the model's file.
  CacheFolder(Engine& engine, std::filesystem::path folder, std::string name, int64_t max_bytes);

  // Loads the engine's own file, if there is one. Fails if there are only files of that name which it cannot use.
  void load();
  // Unless that would add nothing. Then removes the caches that have been unused for longest, until the folder's are
  // within their bytes or only this one is left.
  void save();

 private:
  std::string name_with_fingerprint() const;
  std::filesystem::path own_path() const;
  // The latest first.
  std::vector<std::filesystem::path> saved_caches() const;

  Engine& engine_;
  std::filesystem::path folder_;
  std::string name_;
  int64_t max_bytes_;
  std::filesystem::path loaded_;
  int64_t uses_at_load_ = 0;
};

}  // namespace quern
