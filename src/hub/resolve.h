// Turns what a user calls a model into the path of a GGUF file that is ready to open. Progress goes to stderr.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/strings.h"

namespace quern::hub {

// A model on a Hugging Face hub. HF_ENDPOINT names the hub.
struct Request {
  std::string repo;      // OWNER/REPO[:QUANT], or a web address
  std::string file;      // an exact GGUF file in the repository; overrides QUANT
  std::string token;     // the environment's if empty
  bool offline = false;  // also set by HF_HUB_OFFLINE
  // The marks, such as `eagle3`, of the drafters that will do if the repository has no GGUF model.
  Names drafters;
  bool prefers_drafter = false;  // or even if it has
};

// Downloads the model, and converts it if the repository has only safetensors. Uses no network once that is done.
std::filesystem::path resolve_repo(const Request& request);

// A file stands for itself. A folder of safetensors, written FOLDER or FOLDER:QUANT, is converted into the cache, and
// again whenever it changes. What is no local path may be a name that `quern list` shows, or one for `resolve_repo`, to
// which `rest` then gives the other fields.
std::filesystem::path resolve_path(const std::filesystem::path& path, Request rest = {});

// The OWNER/REPO that `path` stands for, or `request` if that is empty. Empty for a model on this machine.
std::string repo_of(const std::filesystem::path& path, const Request& request);

// The file in the repository that holds a drafter with this mark for its `model`, which has been resolved. Empty if
// there is none. It goes by what the caches know, and asks the hub only if that shows none and `may_ask` is set.
std::string find_drafter(const Request& request, const std::filesystem::path& model, std::string_view mark,
                         bool may_ask);

// The projector that comes with `model`, which is what `path` or `request` resolved to; it is downloaded or converted
// if need be. There is none for a GGUF file that was named by its path.
std::optional<std::filesystem::path> resolve_projector(const std::filesystem::path& path, const Request& request,
                                                       const std::filesystem::path& model);
// The same for a repository's model, by `resolve_repo`.
std::optional<std::filesystem::path> resolve_repo_projector(const Request& request, const std::filesystem::path& model);
// The projector of a checkpoint in a folder, converted into the cache to suit a model of this type.
std::filesystem::path convert_projector_into_cache(const std::filesystem::path& folder, std::string_view type);

// Downloads the repository's safetensors checkpoint and returns its folder.
std::filesystem::path fetch_checkpoint(const Request& request);

}  // namespace quern::hub
