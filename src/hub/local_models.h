// The models on this machine that a server may offer by name.
#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"

namespace quern::hub {

// Flags without their dashes, each with its value.
using Settings = std::vector<std::pair<std::string, std::string>>;

struct LocalModel {
  enum class Source { kCache, kFolder, kOllama, kPreset };

  std::string name;
  Names aliases;
  Source source = Source::kPreset;
  std::filesystem::path path;       // of a GGUF file
  std::filesystem::path projector;  // may be empty
  std::string repo;                 // for a download: the OWNER/REPO:QUANT that opens it
  Names adapters;
  std::string system;  // for a chat that has no system message
  Names stops;
  Settings settings;
  bool load_at_start = false;

  bool operator==(const LocalModel&) const = default;
};

// Those in the download cache, as OWNER/REPO:QUANT. A repository's default model also answers to OWNER/REPO.
std::vector<LocalModel> downloaded_models();

// Each GGUF file in `folder` under its name without the extension, and each subfolder's model under that folder's name.
std::vector<LocalModel> models_in(const std::filesystem::path& folder);

// Those in Ollama's store, as NAME:TAG. What is damaged, remote or not GGUF is passed over.
std::vector<LocalModel> ollama_models();

// The form in which two spellings of one name are equal: in lower case, and without `hf.co/` and `:latest`.
std::string name_key(std::string_view name);

}  // namespace quern::hub
