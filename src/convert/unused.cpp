#include "convert/unused.h"

#include <algorithm>
#include <span>

#include "base/error.h"

namespace quern::convert {
namespace {

// Parts of names, between underscores.

// A setting with one of these is for training, sampling, another kind of input or the libraries' own use.
constexpr std::string_view kHarmlessWords[] = {
    "dropout",        "pdrop", "init",         "initializer", "loss",    "jitter", "tp",    "version", "dtype",
    "implementation", "cache", "quantization", "unsloth",     "summary", "labels", "id",    "ids",     "penalty",
    "beam",           "beams", "temperature",  "return",      "vision",  "image",  "video", "audio",   "mm",
    "mrope",          "mtp",   "nextn",        "vocab",       "flash",   "upcast"};

constexpr std::string_view kHarmlessNames[] = {
    // Sampling, as older checkpoints keep it here.
    "top_k", "top_p", "typical_p", "min_length", "max_length", "no_repeat_ngram_size", "suppress_tokens",
    "begin_suppress_tokens",
    // Other names for lengths and sizes, which the tensors' shapes repeat.
    "n_ctx", "seq_length", "max_seq_len", "max_seq_length", "max_sequence_length", "model_max_length",
    "max_position_embeddings", "original_max_position_embeddings", "head_dim", "qk_head_dim", "num_heads",
    "num_key_value_heads", "intermediate_size", "block_dim", "conv_dim", "conv_dim_out", "kda_layers",
    "mlp_layer_types", "per_layer_config",
    // Switches for tensors, which are checked themselves.
    "attention_bias", "qkv_bias", "mlp_bias", "use_bias",
    // Settings that are read wherever they have an effect.
    "sliding_window", "max_window_layers", "layer_types", "full_attn_idxs", "full_attn_layers", "rope_theta",
    "rope_type", "rope_local_base_freq", "sliding_attention", "factor", "mscale", "global_head_dim",
    "num_global_key_value_heads", "use_double_wide_mlp", "block_multiple_of", "block_ffn_dim_multiplier", "topk_group",
    "num_experts", "top_k_experts", "moe_intermediate_size", "expert_intermediate_size",
    // Transformers passes over these.
    "perceiver_config", "pixel_shuffle_factor", "block_norm_eps", "chunk_size_feed_forward", "output_router_logits",
    "output_hidden_states"};

// Tools leave all sorts of notes in config.json. Those that are not numbers are told from settings by these.
constexpr std::string_view kArithmeticWords[] = {
    "act",        "activation", "alibi",     "attention",  "attn",        "bias",     "bidirectional", "clamp",
    "clip",       "embed",      "embedding", "embeddings", "expert",      "experts",  "gate",          "head",
    "heads",      "layer",      "layernorm", "layers",     "logit",       "logits",   "mlp",           "moe",
    "multiplier", "norm",       "parallel",  "qk",         "qkv",         "residual", "rope",          "rotary",
    "router",     "scale",      "scaling",   "scoring",    "softcapping", "window"};

bool has_word(const std::string& name, std::span<const std::string_view> words) {
  const std::string fenced = fmt::format("_{}_", name);
  return std::ranges::any_of(
      words, [&](std::string_view word) { return fenced.find(fmt::format("_{}_", word)) != std::string::npos; });
}

void check_settings(const Json& settings) {
  for (const auto& [name, value] : settings.members()) {
    if (value.is_off() || name.starts_with('_') || has_word(name, kHarmlessWords) ||
        std::ranges::count(kHarmlessNames, name) > 0)
      continue;
    if (value.was_read()) {
      if (value.is_object()) check_settings(value);
    } else if ((value.is_array() ? value.items().front() : value).is_number() || has_word(name, kArithmeticWords)) {
      value.reject("is not supported in this family, and without it the results could be wrong");
    }
  }
}

}  // namespace

void refuse_unused(const Json& config, Plan& plan) {
  config["is_causal"].require_flag(!plan.is_encoder());
  check_settings(config);

  // Heads that served only in training.
  for (const char* start : {"v_head.", "value_head.", "multiple_choice_head."}) plan.ignore_starting(start);
  // MTP layers follow the last layer.
  const int64_t drafts = config["num_nextn_predict_layers"].count_from_zero_or(0);
  for (int64_t draft = 0; draft < drafts && !plan.unused().empty(); ++draft) {
    plan.ignore_starting(fmt::format("{}layers.{}.", plan.model(), config["num_hidden_layers"].count() + draft));
  }
  refuse_unused_tensors(plan);
}

void refuse_unused_tensors(const Plan& plan) {
  if (!plan.unused().empty()) {
    fail("config.json does not call for {} tensor(s), such as {}, and without them the results could be wrong",
         plan.unused().size(), *plan.unused().begin());
  }
}

}  // namespace quern::convert
