// What Llama and its many descendants have in common: RMS norms, attention with RoPE, SwiGLU, and their tensor names.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "convert/experts.h"
#include "convert/rope.h"

namespace quern::convert {

// A layer's norm, as GGUF and the checkpoint call it.
struct NormName {
  const char* name;
  const char* source;
};
inline constexpr NormName kTwoNorms[] = {{"attn_norm", "input_layernorm"}, {"ffn_norm", "post_attention_layernorm"}};
// For the families whose GGUF files keep the checkpoint's name.
inline constexpr NormName kTwoNormsAsNamed[] = {{"attn_norm", "input_layernorm"},
                                                {"post_attention_norm", "post_attention_layernorm"}};
inline constexpr NormName kFourNorms[] = {{"attn_norm", "input_layernorm"},
                                          {"post_attention_norm", "post_attention_layernorm"},
                                          {"ffn_norm", "pre_feedforward_layernorm"},
                                          {"post_ffw_norm", "post_feedforward_layernorm"}};

struct DecoderOptions {
  bool adjacent_rope = false;  // the GGUF architecture rotates adjacent pairs, where Transformers is NeoX-style
  bool qkv_bias = false;
  bool output_bias = false;
  bool ffn_bias = false;
  bool qk_norm = false;
  bool qk_norm_across_heads = false;
  RopeKind rope = RopeKind::kWhole;
  int64_t window = 0;  // a sliding window that the GGUF architecture lacks
  std::string_view activation = "silu";
  std::span<const NormName> norms = kTwoNorms;
  float norm_offset = 0;           // 1 if those multiply by one plus their weights
  float last_norm_offset = 0;      // the same for the norm after the last layer
  std::optional<Experts> experts;  // in place of every layer's feed-forward network
  bool mtp = false;                // an MTP head may follow the last layer, as in DeepSeek V3
  // These take the place of the usual sublayers.
  std::function<void(const Layer& layer, const Heads& heads)> attention;
  std::function<void(const Layer& layer)> feed_forward;
};

// The keys and tensors of the whole model. Returns its layers.
std::vector<Layer> plan_decoder(const Json& config, const DecoderOptions& options, Plan& plan);
// The same, less the keys of attention and RoPE.
std::vector<Layer> plan_decoder_layers(const Json& config, const Heads& heads, const DecoderOptions& options,
                                       Plan& plan);

// The usual attention, from the layer's module `source`.
void add_attention(const Layer& layer, const Heads& heads, const DecoderOptions& options, Plan& plan,
                   const std::string& source = "self_attn.");
// A gated network whose first two matrices are one, `gate_up_proj`, in GGUF too.
void add_fused_ffn(const Layer& layer, int64_t size, Plan& plan);

// DeepSeek's design: some dense layers, and then experts beside a shared one.
struct SharedExperts {
  int64_t dense_layers;
  Ffn dense;
  Experts routed;
  Ffn shared;
};
// Reads DeepSeek's settings, and sets the keys.
SharedExperts plan_shared_experts(const Json& config, bool sigmoid, Plan& plan);
// How many layers are dense, by mlp_layer_types, or without that `fallback`.
int64_t count_dense_layers(const Json& config, int64_t fallback);
void add_shared_experts(const Layer& layer, const SharedExperts& design, Plan& plan);

// The window of a Qwen model's upper layers, or 0 if it has none.
int64_t qwen_window(const Json& config);

}  // namespace quern::convert
