#include "models/unused.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "base/error.h"

namespace quern::models {
namespace {

// In these lists a `*` at either end stands for any text.

constexpr std::string_view kHarmlessKeys[] = {
    // Sizes, which the tensors' shapes repeat.
    "vocab_size", "embedding_length_out", "feed_forward_length", "*_feed_forward_length", "attention.head_dim",
    "attention.key_length*", "attention.value_length*", "ssm.inner_size", "expert_shared_count", "*_feat_in",
    "*_feat_out",
    // Settings that are read wherever the model has the part that they belong to.
    "attention.layer_norm_epsilon", "attention.sliding_window_pattern", "full_attention_interval", "expert_count",
    "expert_used_count", "expert_gating_func", "expert_weights_scale", "ssm.conv_kernel", "ssm.state_size",
    "ssm.group_count", "ssm.time_step_rank", "expert_group_count", "expert_group_used_count", "rope.dimension_count*",
    "*.freq_base", "rope.freq_base_swa", "rope.scale_linear", "rope.scaling.factor",
    "rope.scaling.original_context_length", "rope.scaling.yarn_*", "rope.scaling.beta_*",
    "rope.scaling.extrapolation_factor",
    // For images and sound. In text, every section of M-RoPE has the same position.
    "vision.*", "audio.*", "mm.*", "*_token_id", "rope.dimension_sections", "rope.section_order", "rope.mrope_*",
    "mrope_sections", "n_deepstack_layers", "deepstack_mapping",
    // Notes.
    "tensor_data_layout", "rope.scaling.finetuned", "classifier.output_labels",
    // Early converters set this in Qwen's and StableLM's files, where it has no meaning.
    "use_parallel_residual"};

// Keys outside the family's own that change the arithmetic.
constexpr std::string_view kExtensions[] = {"prism.*", "adapter.*", "diffusion.*"};

constexpr std::string_view kHarmlessTensors[] = {
    // Towers for images and sound, and Ollama's name for an MTP head.
    "v.*", "a.*", "mm.*", "model.vision_tower.*", "mtp.*",
    // For engines that round activations and caches to 4 or 8 bits with fixed scales.
    "*.input_scale", "*.k_scale", "*.v_scale"};

// Switches that every family keeps on.
constexpr std::string_view kAlwaysOn[] = {"attention.causal", "attention.rope_pattern", "expert_weights_norm",
                                          "norm_top_k_prob", "ssm.v_head_reordered"};

// Factors, for which 1 is as good as unset.
constexpr std::string_view kFactors[] = {"*_scale", "rope.scaling.attn_factor"};

bool is_among(std::string_view name, std::span<const std::string_view> patterns) {
  return std::ranges::any_of(patterns, [name](std::string_view pattern) {
    if (pattern.starts_with('*')) return name.ends_with(pattern.substr(1));
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
  });
}

bool is_neutral(std::string_view key, const gguf::Value& value, const Builder& model) {
  if (is_among(key, kAlwaysOn)) return gguf::holds_only(value, 1);
  if (gguf::is_off(value) || (is_among(key, kFactors) && gguf::holds_only(value, 1))) return true;
  return key == "attention.sliding_window" && model.keys().size(key, kPositions) >= model.program().trained_context;
}

void check_keys(const gguf::Metadata& metadata, const Builder& model) {
  const Keys& keys = model.keys();
  const std::string family = model.program().family + ".";
  // When llama.cpp saves a model that it has loaded, it writes the keys of all families, RWKV's among them, with its
  // own defaults. Of those that Quern does not read, it obeys only one in every family.
  const bool has_all_keys = keys.has("wkv.head_size");
  for (const auto& [name, value] : metadata.entries()) {
    if (name.starts_with(family)) {
      const std::string_view key = std::string_view(name).substr(family.size());
      if (has_all_keys && key != "attention.causal") continue;
      if (keys.was_read(key) || is_among(key, kHarmlessKeys) || is_neutral(key, value, model)) continue;
    } else if (!is_among(name, kExtensions) || gguf::is_off(value) || model.rotations().was_read(name)) {
      continue;
    }
    fail("key {} is {}, but Quern does not support it in this family, and without it the results could be wrong", name,
         gguf::describe(value));
  }
}

// MTP heads only guess, so what they leave unused cannot change a result.
bool is_in_mtp_head(std::string_view name, const Builder& model) {
  int layer = -1;
  if (name.starts_with("blk.")) std::from_chars(name.data() + 4, name.data() + name.size(), layer);
  return layer >= model.layers() && layer < model.keys().size("block_count", kCount);
}

}  // namespace

void refuse_unused(const gguf::File& file, const Builder& model) {
  check_keys(file.metadata(), model);
  for (const Tensor& tensor : file.tensors()) {
    if (model.has_used(tensor) && model.rotations().is_left(tensor)) {
      fail("tensor {} is rotated, which Quern does not support for a tensor in its place", tensor.name);
    }
    if (model.has_used(tensor) || is_among(tensor.name, kHarmlessTensors) || is_in_mtp_head(tensor.name, model))
      continue;
    fail("tensor {} has no place in this family as Quern runs it, and without it the results could be wrong",
         tensor.name);
  }
}

}  // namespace quern::models
