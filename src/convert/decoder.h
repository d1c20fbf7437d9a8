// What Llama and its many descendants have in common: RMS norms, attention with RoPE, SwiGLU, and their tensor names.
#pragma once

#include <optional>

#include "convert/blocks.h"

namespace quern::convert {

struct DecoderOptions {
  bool adjacent_rope = false;  // the GGUF architecture rotates adjacent pairs, where Transformers is NeoX-style
  bool qkv_bias = false;
  bool output_bias = false;
  bool ffn_bias = false;
  bool qk_norm = false;
  int64_t window = 0;              // a sliding window that the GGUF architecture lacks
  std::optional<Experts> experts;  // in place of every layer's feed-forward network
};

void plan_decoder(const Json& config, const DecoderOptions& options, Plan& plan);

// The window of a Qwen model's upper layers, or 0 if it has none.
int64_t qwen_window(const Json& config);

}  // namespace quern::convert
