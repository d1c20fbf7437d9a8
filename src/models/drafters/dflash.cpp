// DFlash: a few Qwen3 layers that fill in a block of masks in one pass. The keys and values of verified tokens come, in
// every layer, straight from one projection of some of the model's layers.
#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/drafters/target.h"

namespace quern::models {
namespace {

void refuse_other_variants(const Builder& drafter) {
  const Keys& keys = drafter.keys();
  const std::pair<std::string_view, bool> variants[] = {
      {"DSpark", drafter.has("markov_w1.weight")},
      {"DFlash2", drafter.has("selector_hidden.weight")},
      {"DFlash with hyper-connections", keys.size("hyper_connection.count", kCount.or_zero(), 0) > 0},
      {"DFlash with latent attention", keys.has("attention.kv_lora_rank")},
  };
  for (const auto& [name, present] : variants) {
    if (present) fail("it is {}, a variant that Quern does not run", name);
  }
}

Gating read_gating(const Keys& keys) {
  constexpr float kOaiLimit = 7;
  const std::string_view name = keys.text("hidden_activation", "silu");
  if (name == "silu") return kSwiGlu;
  if (name == "gelu" || name == "gelu_pytorch_tanh") return kGeGlu;
  if (name == "swigluoai") return {{Activation::kOaiGate, kOaiLimit}, {Activation::kOaiUp, kOaiLimit}};
  keys.reject("hidden_activation", "only silu, gelu, gelu_pytorch_tanh and swigluoai are supported");
}

// Its window is not the model's, so its caches keep all positions.
Heads read_layer_heads(const Builder& layer) {
  const Keys& keys = layer.keys();
  Heads heads = read_heads(layer);
  read_qk_norms(layer, heads);
  if (layer.size("attention.rope_pattern", {0, 1}, 1) == 1)
    heads.set_rope(add_rope(layer.model(), Rope::Pairing::kNeox, heads.cache.key_width));
  if (!layer.has("attn_v.weight")) heads.value_transform.norm = Norm{.epsilon = layer.epsilon()};
  heads.sinks = layer.vector_if_present("attn_sinks.weight", heads.count);
  if (!keys.flag("attention.causal", false)) heads.mask.reach = Attention::Reach::kSpanEnd;
  const int window = keys.size("attention.sliding_window", kPositions.or_zero(), 0);
  if (window > 0 && layer.size("attention.sliding_window_pattern", {0, 1}) == 1) heads.mask.window = window;
  return heads;
}

// A layer without `attn_v` makes its values from the keys' projection.
Qkv project_kv(const Builder& layer, const Heads& heads, Linear& linear) {
  const Value keys = layer.project(linear, "attn_k", heads.key_width());
  const bool shares = !layer.has("attn_v.weight") && heads.value_width() == heads.key_width();
  return {.keys = keys, .values = shares ? keys : layer.project(linear, "attn_v", heads.value_width())};
}

// x += product(in), with the norm `post_norm` between the two if the layer has it
void add_result(const Builder& layer, Value in, const Product& product, std::string_view post_norm, Value x) {
  if (!layer.has(fmt::format("{}.weight", post_norm)))
    return layer.add(Linear{.in = in, .projections = {{.product = product, .add = true, .out = x}}});
  Linear linear = {in};
  const Value result = layer.project(linear, product);
  layer.add(std::move(linear));
  add_normed(layer, result, post_norm, x);
}

void add_layer(const Builder& layer, const Heads& heads, int cache, Value x) {
  Linear inputs = {x, layer.rms_norm("attn_norm")};
  Qkv qkv = project_kv(layer, heads, inputs);
  qkv.queries = layer.project(inputs, "attn_q", heads.query_width());
  layer.add(std::move(inputs));
  layer.add(StoreKv{cache, qkv.keys, qkv.values, heads.key_transform, heads.value_transform});
  const Value attended = attend(layer, heads, qkv.queries, cache);
  const Product output = layer.scaled(layer.product("attn_output", attended.width, x.width),
                                      layer.keys().factor("attention.value_scale", 1));
  add_result(layer, attended, output, "post_attention_norm", x);

  const Value hidden = dense_hidden(layer, x, layer.rms_norm("ffn_norm"), read_gating(layer.keys()));
  add_result(layer, hidden, layer.product("ffn_down", hidden.width, x.width), "post_ffw_norm", x);
  if (const float scale = layer.scalar("layer_output_scale.weight"); scale != 1)
    layer.add(Elementwise{.in = x, .scale = scale, .out = x});
}

}  // namespace

void add_dflash(const Builder& drafter, Target& target) {
  const Keys& keys = drafter.keys();
  refuse_other_variants(drafter);
  if (drafter.width() != target.width())
    keys.reject("embedding_length", fmt::format("the model is {} wide; the drafter is for another", target.width()));

  const Value states = drafter.linear(target.gather_layer_inputs(drafter), {}, "fc", drafter.width());
  Linear verified = {states, drafter.rms_norm("enc.output_norm")};
  std::vector<Heads> heads;
  std::vector<Qkv> stored;
  for (int index = 0; index < drafter.layers(); ++index) {
    heads.push_back(read_layer_heads(drafter.layer(index)));
    stored.push_back(project_kv(drafter.layer(index), heads.back(), verified));
  }
  drafter.add(std::move(verified));
  const auto first_cache = static_cast<int>(drafter.program().caches.size());
  for (int index = 0; index < drafter.layers(); ++index)
    store_kv(drafter, heads[index], stored[index].keys, stored[index].values);

  target.begin_draft_ops().block = {keys.size("block_size", {2, kCount.high}, 16), target.mask_token()};
  const Value x = drafter.value(drafter.width());
  drafter.add(target.embedding(drafter, x, keys.factor("embedding_scale", 1)));
  for (int index = 0; index < drafter.layers(); ++index)
    add_layer(drafter.layer(index), heads[index], first_cache + index, x);
  target.add_head(drafter, x);
}

}  // namespace quern::models
