#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/os/mapped_file.h"
#include "formats/weight_type.h"

namespace quern::convert {

struct StoredTensor {
  std::string name;
  std::string dtype;
  std::optional<WeightType> type;  // set for F32, F16 and BF16, and then `bytes` is known to match `shape`
  std::vector<int64_t> shape;      // slowest index first, as in PyTorch
  std::span<const uint8_t> bytes;
  const MappedFile* file = nullptr;
};

// The tensors of one or more safetensors files. Every tensor is known to lie inside its file.
class Safetensors {
 public:
  using Tensors = std::map<std::string, StoredTensor, std::less<>>;

  // `prefix` goes before its tensors' names.
  void add_file(const std::filesystem::path& path, const std::string& prefix = "");

  const Tensors& tensors() const { return tensors_; }
  const StoredTensor* find(std::string_view name) const;

 private:
  std::vector<std::unique_ptr<MappedFile>> files_;
  Tensors tensors_;
};

}  // namespace quern::convert
