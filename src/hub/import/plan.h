#pragma once

#include <set>
#include <string>
#include <vector>

#include "gguf/writer.h"
#include "hub/import/safetensors.h"

namespace quern::hub {

// How a tensor changes on its way into the GGUF file.
struct Treatment {
  bool transposed = false;  // stored as [inputs, outputs]
  // If set, the size of a head whose two halves are shuffled together, so that RoPE's pairs become adjacent.
  int64_t interleaved_head = 0;
  bool keep_f32 = false;
  bool output_head = false;  // makes the logits, where 4 bits cost too much accuracy
};

// The keys and tensors of the GGUF file to be. A family fills it in; no weight is read until the file is written.
class Plan {
 public:
  Plan(const Safetensors& weights, std::string architecture, WeightType type);

  // These put the architecture's name before the key.
  void set(std::string_view key, gguf::Value value);
  void set_count(std::string_view key, int64_t count) { set(key, static_cast<uint32_t>(count)); }

  // `prefix` if any stored name has it, else nothing: a base model is saved without the wrapper that holds its head.
  std::string prefix_if_used(const std::string& prefix) const;

  // Each fails unless the checkpoint has a tensor `source` of that size.
  void add_vector(const std::string& name, const std::string& source, int64_t size, Treatment treatment = {});
  void add_matrix(const std::string& name, const std::string& source, int64_t inputs, int64_t outputs,
                  Treatment treatment = {});
  // NAME.weight from SOURCE.weight, and likewise the bias.
  void add_linear(const std::string& name, const std::string& source, int64_t inputs, int64_t outputs, bool bias,
                  Treatment treatment = {});
  // The token embeddings, and the output matrix unless it is the same.
  void add_embeddings(const std::string& source, int64_t width, int64_t vocabulary, bool tied);
  void add_values(const std::string& name, std::vector<float> values);

  // Marks stored tensors whose names end so as not being weights.
  void ignore(std::string_view suffix);

  gguf::Metadata& metadata() { return metadata_; }
  const std::vector<gguf::PlannedTensor>& tensors() const { return tensors_; }
  int64_t vocabulary() const { return vocabulary_; }
  const std::set<std::string>& unused() const { return unused_; }

 private:
  const StoredTensor& take(const std::string& source, const std::vector<int64_t>& shape);
  WeightType matrix_type(int64_t inputs, const Treatment& treatment) const;

  const Safetensors& weights_;
  std::string architecture_;
  WeightType type_;
  gguf::Metadata metadata_;
  std::vector<gguf::PlannedTensor> tensors_;
  std::set<std::string> unused_;
  int64_t vocabulary_ = 0;
};

}  // namespace quern::hub
