// Which files of a folder or repository make up a checkpoint.
#pragma once

#include <filesystem>

#include "base/strings.h"

namespace quern::convert {

inline constexpr const char* kPreprocessorFile = "preprocessor_config.json";
inline constexpr const char* kProcessorFile = "processor_config.json";
inline constexpr const char* kPoolingFile = "1_Pooling/config.json";
inline constexpr const char* kSentenceFile = "sentence_bert_config.json";
inline constexpr const char* kPromptsFile = "config_sentence_transformers.json";
inline constexpr const char* kToolTemplateFile = "additional_chat_templates/tool_use.jinja";

// The names of the files directly in `folder`, and of those in its subfolders that the lists below can hold, sorted.
Names files_in(const std::filesystem::path& folder);

bool has_safetensors(const Names& files);

// Those of `files` that describe the model and its tokenizer.
Names description_files(const Names& files);

// Those that only Sentence Transformers reads, beyond the description: the longest input, and the dense layers.
Names embedder_files(const Names& files);

// Those that say how pictures are prepared.
Names processor_files(const Names& files);

// Those of `files` that hold the weights. Reads the index of a sharded checkpoint, a description file, from `folder`.
Names weight_files(const Names& files, const std::filesystem::path& folder);

}  // namespace quern::convert
