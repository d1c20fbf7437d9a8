// Seeded random models of every family, small enough to run in a moment.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "formats/tensor.h"
#include "gguf/metadata.h"

namespace quern::test {

inline constexpr int kTinyVocabulary = 101;
inline constexpr int kTinyWindow = 40;
inline constexpr int kTinyContext = 1024;

// A model file's contents, open to changes before it is written.
struct TinyModel {
  struct Weights {
    WeightType type;
    Shape shape;
    std::vector<float> values;
  };

  std::string family;
  gguf::Metadata metadata;
  std::map<std::string, Weights> tensors;

  // Keys are named without the family's prefix.
  void set(const std::string& key, gguf::Value value) { metadata.set(family + "." + key, std::move(value)); }
  void erase(const std::string& key) { metadata.erase(family + "." + key); }
  void write(const std::filesystem::path& path) const;
};

// One for each family, and more where a family has variants.
std::vector<std::string> all_tiny_model_names();
// For slow tests: a few that between them use every op in every way.
std::vector<std::string> tiny_model_names();
TinyModel make_tiny_model(const std::string& name, WeightType matrix_type = WeightType::kF16);

}  // namespace quern::test
