// Nemotron-H and Nemotron 3: each layer is one sublayer, which is Mamba-2, attention without positions, or a
// feed-forward network with a squared ReLU.
#include <algorithm>

#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/mamba.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void add_attention(const Builder& layer, const Branch& branch) {
  add_output(layer, branch, self_attention(layer, read_heads(layer), branch.in, branch.norm), "attn_output");
}

void add_feed_forward(const Builder& layer, const Branch& branch) {
  if (!has_experts(layer) || layer.has("ffn_up.weight")) {
    dense(layer, branch, kReluSquared);
    return;
  }
  MoeStyle style = kDeepSeek3Experts;
  style.gating = kReluSquared;
  // In pruned models, layers have fewer experts than the key says.
  const int experts = std::min(layer.rows("ffn_gate_inp"), layer.keys().size("expert_count", kCount));
  MoeConfig moe = read_moe_config(layer, style, experts);
  if (const int width = layer.keys().size("moe_latent_size", kWidth.or_zero(), 0); width > 0) {
    moe.latent = {width, "ffn_latent_down", "ffn_latent_up"};
  }
  mixture(layer, moe, branch);
}

void build(const Builder& model) {
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);
    const Branch branch = residual(x, layer.rms_norm("attn_norm"));
    if (layer.size("feed_forward_length", kWidth.or_zero()) > 0) {
      add_feed_forward(layer, branch);
    } else if (layer.size("attention.head_count_kv", kCount.or_zero()) > 0) {
      add_attention(layer, branch);
    } else {
      mamba2(layer, branch);
    }
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

void add_mtp_layer(const Builder& layer, Value x) {
  add_attention(layer, residual(x, layer.rms_norm("attn_norm")));
  add_feed_forward(layer, residual(x, layer.rms_norm("post_attention_norm")));
}

}  // namespace

const Family kNemotronH = {"nemotron_h", build, 1e-5F};
const Family kNemotronHMoe = {"nemotron_h_moe", build, 1e-5F, add_mtp_layer};

}  // namespace quern::models
