#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <vector>

#include "base/os/mapped_file.h"
#include "formats/tensor.h"
#include "gguf/metadata.h"

namespace quern::gguf {

// A model's keys and tensors. Every tensor is known to lie inside its file.
class File {
 public:
  // Maps a GGUF file. Any part of a split model opens the whole model. `overrides` replace or add to its keys.
  explicit File(const std::filesystem::path& path, const Metadata& overrides = {});

  const Metadata& metadata() const { return metadata_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }
  const Tensor* find(std::string_view name) const;

 private:
  Metadata add_part(const std::filesystem::path& path);
  void open_split(const std::filesystem::path& any_part, int64_t parts);

  std::vector<std::unique_ptr<MappedFile>> parts_;
  Metadata metadata_;
  std::vector<Tensor> tensors_;
  std::map<std::string, size_t, std::less<>> by_name_;
};

}  // namespace quern::gguf
