#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quern::hub {

// A model on the hub.
struct ModelName {
  std::string repo;   // OWNER/REPO
  std::string quant;  // in upper case; may be empty
  std::string file;   // may be empty

  bool operator==(const ModelName&) const = default;
};

// Reads OWNER/REPO[:QUANT], or the web address of a repository or of one of its files. Gives nothing for other text.
std::optional<ModelName> parse_model_name(std::string_view text);

// The same for text that could also be the path of a local file, which a mistake must not turn into a repository.
std::optional<ModelName> parse_model_name_unless_path(std::string_view text);

}  // namespace quern::hub
