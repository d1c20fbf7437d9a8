#include "convert/checkpoint_files.h"

#include <set>

#include "base/error.h"
#include "base/json.h"

namespace quern::convert {
namespace {

constexpr const char* kWhole = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";
constexpr const char* kEmbedderFiles[] = {kSentenceFile,         kPromptsFile,
                                          "2_Dense/config.json", "2_Dense/model.safetensors",
                                          "3_Dense/config.json", "3_Dense/model.safetensors"};

bool is_safetensors(const std::string& name) {
  return name.ends_with(".safetensors") && !name.starts_with('.') && name.find('/') == std::string::npos;
}

}  // namespace

Names files_in(const std::filesystem::path& folder) {
  std::error_code error;
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    std::error_code ignored;
    if (entry.is_regular_file(ignored)) names.insert(entry.path().filename().string());
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  Names nested = {std::begin(kEmbedderFiles), std::end(kEmbedderFiles)};
  nested.insert(nested.end(), {kPoolingFile, kToolTemplateFile});
  for (const std::string& name : nested) {
    if (std::filesystem::is_regular_file(folder / name, error)) names.insert(name);
  }
  return {names.begin(), names.end()};
}

bool has_safetensors(const Names& files) { return std::ranges::any_of(files, is_safetensors); }

Names description_files(const Names& files) {
  Names found;
  for (const char* name :
       {"config.json", "generation_config.json", "tokenizer.json", "tokenizer.model", "tiktoken.model",
        "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja",
        "chat_template.json", kToolTemplateFile, "modules.json", kPoolingFile, kIndex}) {
    if (contains(files, name)) found.emplace_back(name);
  }
  return found;
}

Names embedder_files(const Names& files) {
  Names found = {std::begin(kEmbedderFiles), std::end(kEmbedderFiles)};
  std::erase_if(found, [&](const std::string& name) { return !contains(files, name); });
  return found;
}

Names processor_files(const Names& files) {
  Names found = {kPreprocessorFile, kProcessorFile};
  std::erase_if(found, [&](const std::string& name) { return !contains(files, name); });
  return found;
}

// Repositories often hold a second copy of the weights under other names, so those that Transformers reads come first.
Names weight_files(const Names& files, const std::filesystem::path& folder) {
  if (contains(files, kWhole)) return {kWhole};
  std::set<std::string> shards;
  if (contains(files, kIndex)) {
    for (const auto& [tensor, shard] : Json::read(folder / kIndex)["weight_map"].members()) shards.insert(shard.text());
    for (const std::string& shard : shards) {
      if (!contains(files, shard)) fail("{} names the file {}, which is missing", (folder / kIndex).string(), shard);
    }
  } else {
    for (const std::string& name : files) {
      if (is_safetensors(name)) shards.insert(name);
    }
  }
  return {shards.begin(), shards.end()};
}

}  // namespace quern::convert
