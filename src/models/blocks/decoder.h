// The usual decoder, and the ways in which families vary it. With no option set, it is Qwen2: in each layer
//   x += attention(rms_norm(x));  x += SwiGLU(rms_norm(x))
// Any matrix may have a bias, and Q, K and V may be one matrix.
#pragma once

#include "models/blocks/attention.h"
#include "models/blocks/experts.h"
#include "models/blocks/rope.h"

namespace quern::models {

enum class NormKind { kRms, kLayer, kLayerWithoutBias, kLayerWithoutWeights };

// Those after a sublayer act on its result, and are named `post_attention_norm` and `post_ffw_norm`.
enum class NormPlace { kBefore, kAfter, kBoth };

enum class QkNorm {
  kNone,
  kEachHead,       // by the same weights
  kAfterRope,      // the same, but RoPE comes first
  kAllHeads,       // one norm across them
  kLayerNormEach,  // a LayerNorm of each head, by weights of its own
};

enum class RopeLayers {
  kAll,
  kNone,
  kWindowed,     // or all, in a model without a window
  kThreeInFour,  // unless `attention.rope_pattern` says which
};

// Sliding-window attention. The first three are as in `is_windowed`.
struct Windows {
  int period = 0;
  int default_size = 0;
  bool first_is_global = false;
  bool plain_rope = false;            // RoPE's scaling is for the global layers only
  std::optional<float> default_base;  // of RoPE in the windowed layers, if it is not that of the others
};

struct Decoder {
  NormKind norm = NormKind::kRms;
  NormPlace norm_place = NormPlace::kBefore;
  std::optional<float> epsilon_after;  // of the norms after the sublayers, if it is not the model's
  std::string_view attention_norm = "attn_norm";
  std::string_view ffn_norm = "ffn_norm";
  bool parallel = false;  // both sublayers read the layer's input

  RopeStyle rope;
  RopeLayers rope_layers = RopeLayers::kAll;
  std::optional<Windows> windows;
  QkNorm qk_norm = QkNorm::kNone;
  std::optional<Activation> attention_gate;
  void (*adjust_heads)(const Builder& layer, Heads& heads) = nullptr;  // for what is the family's alone
  Sublayer attention = nullptr;                                        // in place of all the above
  Sublayer recurrence = nullptr;                                       // for the layers that have no KV heads

  Gating gating = kSwiGlu;
  std::optional<MoeStyle> moe;  // for the layers that `has_experts` names

  bool learned_positions = false;
  bool norms_embedding = false;  // by an RMS norm without weights
  float embedding_scale = 1;
  float residual_scale = 1;  // of each sublayer's result, where no norm follows it
  float logit_scale = 1;
  Activation logit_cap;
};

// One layer, in place on x.
void add_decoder_layer(const Builder& layer, const Decoder& decoder, Value x);
void build_decoder(const Builder& model, const Decoder& decoder);

// The key `attention.clamp_kqv`, as a value for Decoder::adjust_heads.
void clamp_qkv(const Builder& layer, Heads& heads);

}  // namespace quern::models
