// A file's "type", such as Q4_K_M, names a mix: one weight type for most matrices and finer ones for those whose errors
// cost most. The mixes are llama-quantize's, so that a name means the same size whichever program wrote the file.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/strings.h"
#include "gguf/writer.h"

namespace quern::quantize {

struct Mix {
  std::string_view name;
  uint32_t file_type;  // for general.file_type, which has a numbering of its own
  WeightType type;     // of most matrices
};

// Takes a name in either case, llama-quantize's short form of it, or its number. Null if it is none of these.
const Mix* find_mix(std::string_view name);
Names mix_names();

inline bool is_quantized(WeightType type) { return type_info(type).block_weights > 1; }

// False for vectors, and for the matrices that are small, or too delicate, or not multiplied as matrices.
bool is_quantizable(std::string_view name, const Shape& shape);

// `type`, or the type that stands in for it where rows of `columns` weights are not whole blocks.
WeightType fitting_type(WeightType type, int64_t columns);

// What a mix gives to each quantizable tensor of one model.
class MixRules {
 public:
  MixRules(const Mix& mix, const gguf::Metadata& metadata, std::span<const gguf::PlannedTensor> tensors,
           bool has_importance);

  // Before `fitting_type`.
  WeightType type_of(const std::string& name) const;
  // With no output matrix, the embeddings serve as one.
  bool is_output(std::string_view name) const { return name == "output.weight" || (tied_ && is_embedding(name)); }
  static bool is_embedding(std::string_view name);

 private:
  WeightType value_type(int64_t index) const;
  WeightType attention_output_type() const;
  WeightType down_type(int64_t layer) const;
  bool is(std::initializer_list<std::string_view> names) const;

  Mix mix_;
  bool has_importance_;
  bool tied_ = true;
  int64_t layers_ = 0;
  bool eight_experts_ = false;
  bool few_value_heads_ = false;
  bool like_llama_70b_ = false;
  std::map<std::string, int64_t> value_order_;  // each value projection's place among them
};

}  // namespace quern::quantize
