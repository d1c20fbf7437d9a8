#pragma once

#include <ctime>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/strings.h"
#include "gguf/reader.h"

namespace quern::server {

// What a listing tells of a model without loading it. A file that cannot be read has only the first three.
struct ModelFacts {
  int64_t bytes = 0;
  std::time_t modified = 0;
  std::string digest;  // 64 hexadecimal digits, of the file's name, size and time
  std::string family;
  int64_t parameters = 0;
  std::string type;    // such as Q4_K_M
  Names capabilities;  // by Ollama's names, but for `vision`
};

// Reads each file's header once, for as long as the file stays the same. For any thread.
class FactsCache {
 public:
  ModelFacts of(const std::filesystem::path& path);

 private:
  std::mutex mutex_;
  std::map<std::filesystem::path, ModelFacts> known_;
};

}  // namespace quern::server
