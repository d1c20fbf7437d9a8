// Turns what a user calls a model into the path of a GGUF file that is ready to open. Progress goes to stderr.
#pragma once

#include <filesystem>
#include <string>

namespace quern::hub {

// A model on a Hugging Face hub. HF_ENDPOINT names the hub.
struct Request {
  std::string repo;      // OWNER/REPO[:QUANT], or a web address
  std::string file;      // an exact GGUF file in the repository; overrides QUANT
  std::string token;     // the environment's if empty
  bool offline = false;  // also set by HF_HUB_OFFLINE
};

// Downloads the model, and converts it if the repository has only safetensors. Uses no network once that is done.
std::filesystem::path resolve_repo(const Request& request);

// A file stands for itself. A folder of safetensors, written FOLDER or FOLDER:QUANT, is converted into the cache, and
// again whenever it changes. What is no local path may be a name that `quern list` shows, or one for `resolve_repo`, to
// which `rest` then gives the other fields.
std::filesystem::path resolve_path(const std::filesystem::path& path, Request rest = {});

// Downloads the repository's safetensors checkpoint and returns its folder.
std::filesystem::path fetch_checkpoint(const Request& request);

}  // namespace quern::hub
