// gpt-oss: a window in every other layer, attention sinks, and experts with biases and a clamped SwiGLU.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

constexpr float kLimit = 7;
constexpr Gating kGating = {{Activation::kOaiGate, kLimit}, {Activation::kOaiUp, kLimit}};

void add_sinks(const Builder& layer, Heads& heads) { heads.sinks = layer.vector("attn_sinks.weight", heads.count); }

void build(const Builder& model) {
  build_decoder(model, {.ffn_norm = "post_attention_norm",
                        .rope = {.default_base = 150000, .yarn_truncates = false},
                        .windows = Windows{.period = 2, .default_size = 128},
                        .adjust_heads = add_sinks,
                        .moe = MoeStyle{.gating = kGating, .biases = true}});
}

}  // namespace

const Family kGptOss = {"gpt-oss", build, 1e-5F};

}  // namespace quern::models
