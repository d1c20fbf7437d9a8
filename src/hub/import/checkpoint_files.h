// Which files of a folder or repository make up a checkpoint.
#pragma once

#include <filesystem>

#include "hub/names.h"

namespace quern::hub {

// The names of the files directly in `folder`, sorted.
Names files_in(const std::filesystem::path& folder);

bool has_safetensors(const Names& files);

// Those of `files` that describe the model and its tokenizer.
Names description_files(const Names& files);

// Those of `files` that hold the weights. Reads the index of a sharded checkpoint, a description file, from `folder`.
Names weight_files(const Names& files, const std::filesystem::path& folder);

}  // namespace quern::hub
