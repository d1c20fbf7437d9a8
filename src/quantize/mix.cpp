#include "quantize/mix.h"

#include <charconv>

#include "base/error.h"

namespace quern::quantize {
namespace {

using enum WeightType;

constexpr Mix kMixes[] = {
    {"Q2_K", 10, kQ2_K},   {"Q2_K_S", 21, kQ2_K},   {"Q3_K_S", 11, kQ3_K},   {"Q3_K_M", 12, kQ3_K},
    {"Q3_K_L", 13, kQ3_K}, {"IQ4_XS", 30, kIQ4_XS}, {"IQ4_NL", 25, kIQ4_NL}, {"Q4_0", 2, kQ4_0},
    {"Q4_1", 3, kQ4_1},    {"Q4_K_S", 14, kQ4_K},   {"Q4_K_M", 15, kQ4_K},   {"Q5_0", 8, kQ5_0},
    {"Q5_1", 9, kQ5_1},    {"Q5_K_S", 16, kQ5_K},   {"Q5_K_M", 17, kQ5_K},   {"Q6_K", 18, kQ6_K},
    {"Q8_0", 7, kQ8_0},    {"F16", 1, kF16},        {"BF16", 32, kBF16},     {"F32", 0, kF32},
};

bool has(std::string_view name, std::string_view part) { return name.find(part) != std::string_view::npos; }

// A fused projection counts as one, since it holds the values' rows.
bool makes_values(std::string_view name) {
  return has(name, "attn_v.weight") || has(name, "attn_qkv.weight") || has(name, "attn_qkv_gate.weight") ||
         has(name, "attn_kv_b.weight");
}

int64_t layer_of(std::string_view name) {
  int layer = 0;
  if (name.starts_with("blk.")) std::from_chars(name.data() + 4, name.data() + name.size(), layer);
  return layer;
}

// The first and last eighth, and every third one between them.
bool is_favoured(int64_t index, int64_t count) {
  return index < count / 8 || index >= count * 7 / 8 || (index - count / 8) % 3 == 2;
}

}  // namespace

const Mix* find_mix(std::string_view name) {
  const std::string wanted = upper_case(name);
  for (const Mix& mix : kMixes) {
    if (wanted == mix.name || wanted + "_M" == mix.name || wanted == std::to_string(mix.file_type)) return &mix;
  }
  return nullptr;
}

Names mix_names() {
  Names names;
  for (const Mix& mix : kMixes) names.emplace_back(mix.name);
  return names;
}

bool is_quantizable(std::string_view name, const Shape& shape) {
  if (rank(shape) < 2 || !name.ends_with("weight")) return false;
  constexpr std::string_view kKept[] = {
      "_norm.weight", "ffn_gate_inp.weight",  "ffn_gate_tid2eid", "position_embd", "patch_embd",    "conv.weight",
      "_conv1d",      "per_layer_model_proj", "_clip.weight",     "_res_query",    "attn_rel_bias", ".loop_",
      "_ape.weight"};
  if (name.starts_with("cls.") || name == "token_types.weight" || name == "mm.input_projection.weight") return false;
  return std::ranges::none_of(kKept, [&](std::string_view part) { return has(name, part); });
}

WeightType fitting_type(WeightType type, int64_t columns) {
  if (columns % type_info(type).block_weights == 0) return type;
  switch (type) {
    case kQ2_K:
    case kQ3_K: return fitting_type(kQ4_0, columns);
    case kIQ4_XS: return fitting_type(kIQ4_NL, columns);
    case kQ4_K: return fitting_type(kQ5_0, columns);
    case kQ5_K: return fitting_type(kQ5_1, columns);
    case kQ6_K: return fitting_type(kQ8_0, columns);
    default: return kF16;
  }
}

MixRules::MixRules(const Mix& mix, const gguf::Metadata& metadata, std::span<const gguf::PlannedTensor> tensors,
                   bool has_importance)
    : mix_(mix), has_importance_(has_importance) {
  const std::string_view family = metadata.text("general.architecture").value_or("");
  // Where a key has a value for each layer, the first layer's decides, even if that layer has no attention.
  const auto first = [&](std::string_view key, int64_t otherwise) {
    const auto values = metadata.integers(fmt::format("{}.{}", family, key));
    return values && !values->empty() ? std::clamp<int64_t>(values->front(), 0, 1 << 30) : otherwise;
  };
  const int64_t heads = first("attention.head_count", 0);
  const int64_t value_heads = first("attention.head_count_kv", heads);
  layers_ = first("block_count", 0);
  eight_experts_ = first("expert_count", 0) == 8;
  few_value_heads_ = value_heads > 0 && heads >= 4 * value_heads;
  like_llama_70b_ = layers_ == 80 && (family == "qwen2" || (family == "llama" && heads != value_heads));

  std::vector<std::pair<int64_t, std::string>> values;
  for (const gguf::PlannedTensor& tensor : tensors) {
    if (tensor.name == "output.weight") tied_ = false;
    if (makes_values(tensor.name)) values.emplace_back(layer_of(tensor.name), tensor.name);
  }
  std::ranges::sort(values);
  for (const auto& [layer, name] : values) value_order_.emplace(name, value_order_.size());
}

bool MixRules::is_embedding(std::string_view name) {
  return name == "token_embd.weight" || name == "per_layer_token_embd.weight";
}

WeightType MixRules::type_of(const std::string& name) const {
  if (!is_quantized(mix_.type) || mix_.type == kQ8_0) return mix_.type;
  if (is_output(name)) return kQ6_K;
  // Beside eight large experts, as in Mixtral, attention is a small part of the file.
  if (eight_experts_ && (makes_values(name) || has(name, "attn_k.weight"))) return kQ8_0;
  if (makes_values(name)) {
    const WeightType type = value_type(value_order_.at(name));
    return like_llama_70b_ && (type == kQ3_K || type == kQ4_K) ? kQ5_K : type;
  }
  if (has(name, "attn_output.weight")) return attention_output_type();
  if (has(name, "ffn_down")) return down_type(layer_of(name));
  return mix_.type;
}

WeightType MixRules::value_type(int64_t index) const {
  if (few_value_heads_ && is({"Q2_K", "Q2_K_S"})) return kQ4_K;
  if (few_value_heads_ && is({"IQ4_XS", "IQ4_NL"})) return kQ5_K;
  if (is({"Q2_K"})) return kQ3_K;
  if (is({"Q3_K_M"})) return index < 2 ? kQ5_K : kQ4_K;
  if (is({"Q3_K_L"}) || (is({"Q4_K_S"}) && index < 4)) return kQ5_K;
  if (is({"Q4_K_M", "Q5_K_M"}) && is_favoured(index, std::ssize(value_order_))) return kQ6_K;
  return mix_.type;
}

WeightType MixRules::attention_output_type() const {
  if (eight_experts_) {
    return is({"Q2_K", "Q3_K_S", "Q3_K_M", "IQ4_XS", "IQ4_NL", "Q4_K_S", "Q4_K_M"}) ? kQ5_K : mix_.type;
  }
  if (is({"Q2_K"})) return kQ3_K;
  if (is({"Q3_K_M"})) return kQ4_K;
  if (is({"Q3_K_L"})) return kQ5_K;
  return mix_.type;
}

WeightType MixRules::down_type(int64_t layer) const {
  if (is({"Q2_K"})) return kQ3_K;
  if (is({"Q3_K_M"})) return layer < layers_ / 16 ? kQ5_K : kQ4_K;
  if (is({"Q3_K_L"})) return kQ5_K;
  if (is({"Q4_K_M", "Q5_K_M"}) && is_favoured(layer, layers_)) return kQ6_K;
  if (layer >= layers_ / 8) return mix_.type;
  if (is({"Q2_K_S"})) return kQ4_K;
  if (is({"Q4_K_S"}) || (is({"IQ4_XS", "IQ4_NL"}) && !has_importance_)) return kQ5_K;
  if (is({"Q4_0"}) && has_importance_) return kQ4_1;
  if (is({"Q5_0"}) && has_importance_) return kQ5_1;
  return mix_.type;
}

bool MixRules::is(std::initializer_list<std::string_view> names) const {
  return std::ranges::find(names, mix_.name) != names.end();
}

}  // namespace quern::quantize
