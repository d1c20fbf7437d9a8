// What Sentence Transformers puts around a model: pooling, dense layers, normalization and a limit on the input.
#pragma once

#include <filesystem>

#include "base/json.h"
#include "convert/plan.h"

namespace quern::convert {

// GGUF's values of `pooling_type`.
enum PoolingType : uint32_t { kNoPooling, kMeanPooling, kFirstPooling, kLastPooling, kRankPooling };

class SentenceModules {
 public:
  // A folder may have none. Fails if they ask for a step that Quern lacks.
  explicit SentenceModules(std::filesystem::path folder);

  void add_weights(Safetensors& weights) const;
  // Follows the family's own plan, and the tokenizer's keys.
  void add_to(Plan& plan) const;

 private:
  void read_pooling();
  void add_input_settings(Plan& plan) const;

  std::filesystem::path folder_;
  PoolingType pooling_ = kNoPooling;
  int dense_layers_ = 0;
  bool normalizes_ = false;
};

}  // namespace quern::convert
