// Gemma 4: Gemma 3's layer, with an input of its own for each layer, late layers that read the caches of earlier ones,
// and in one model experts beside the dense network.
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/gemma.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

// The inputs of the layers from `first` up to `end`, side by side: a row of a table, mixed with a projection of the
// token's embedding.
Value layer_inputs(const Builder& model, int width, int first, int end) {
  const int all_layers = width * model.layers();
  const Value looked_up = model.value(width * (end - first));
  model.add(Embed{.table = model.matrix("per_layer_token_embd", all_layers, model.vocabulary()),
                  .first_column = width * first,
                  .scale = std::sqrt(static_cast<float>(width)),
                  .out = looked_up});

  Product projection = model.product("per_layer_model_proj", model.width(), all_layers);
  projection.scale *= inverse_root(model.width());
  Linear linear = {embed_scaled(model)};
  const Value inputs = model.project(linear, model.rows_of(projection, width * first, looked_up.width));
  model.add(std::move(linear));

  model.add(Elementwise{.in = inputs,
                        .norm = model.rms_norm("per_layer_proj_norm", width),
                        .norm_width = width,
                        .plus = looked_up,
                        .scale = std::numbers::sqrt2_v<float> / 2,
                        .out = inputs});
  return inputs;
}

Heads read_layer_heads(const Builder& model, const Builder& layer) {
  const bool windowed = is_windowed(layer, kGemmaGlobalDistance);
  Heads heads = read_heads(layer, windowed ? "_swa" : "");
  const int width = heads.cache.key_width;
  heads.cache.windowed = windowed;
  heads.scale = read_score_scale(layer, 1);
  heads.query_transform.norm = layer.rms_norm("attn_q_norm", width);
  if (windowed) {
    heads.set_rope(add_plain_rope(model, Rope::Pairing::kNeox,
                                  read_rope_width(model.keys(), "rope.dimension_count_swa", width),
                                  read_rope_base(model.keys(), "rope.freq_base_swa", 1e4)));
  } else {
    heads.set_rope(add_rope(model, Rope::Pairing::kNeox, width, 1e6));
  }
  return heads;
}

std::vector<Product> read_qkv(const Builder& layer, const Heads& heads) {
  return layer.stacked(
      "attn_qkv", layer.width(),
      {{"attn_q", heads.query_width()}, {"attn_k", heads.key_width()}, {"attn_v", heads.value_width()}});
}

Value attend_to_own_cache(const Builder& layer, Heads heads, Value x) {
  heads.key_transform.norm = layer.rms_norm("attn_k_norm", heads.cache.key_width);
  heads.value_transform.norm = Norm{.epsilon = layer.epsilon()};
  Linear inputs = {x, layer.rms_norm("attn_norm")};
  // In the larger models, the global layers make their values from the keys' projection.
  const bool keys_are_values = !layer.has("attn_v.weight") && !layer.has("attn_qkv.weight") && !heads.cache.windowed &&
                               heads.value_width() == heads.key_width();
  const std::vector<Product> products = keys_are_values
                                            ? std::vector{layer.product("attn_q", x.width, heads.query_width()),
                                                          layer.product("attn_k", x.width, heads.key_width())}
                                            : read_qkv(layer, heads);
  const Value queries = layer.project(inputs, products[0]);
  const Value keys = layer.project(inputs, products[1]);
  const Value values = keys_are_values ? keys : layer.project(inputs, products[2]);
  layer.add(std::move(inputs));
  return attend(layer, heads, {queries, keys, values});
}

// Reads the last cache of the layer's own kind, windowed or not.
Value attend_to_shared_cache(const Builder& layer, const Heads& heads, Value x) {
  const std::vector<KvCache>& caches = layer.program().caches;
  auto cache = static_cast<int>(caches.size()) - 1;
  while (cache >= 0 && caches[cache].windowed != heads.cache.windowed) --cache;
  if (cache < 0 || heads.count % caches[cache].heads != 0 || caches[cache].key_width != heads.cache.key_width ||
      caches[cache].value_width != heads.cache.value_width) {
    layer.keys().reject("attention.shared_kv_layers", fmt::format("no earlier cache suits layer {}", layer.index()));
  }
  // The published checkpoints keep weights for keys and values in these layers too.
  for (const std::string_view name : {"attn_k", "attn_k_norm", "attn_v"}) layer.ignore(name);
  Linear inputs = {x, layer.rms_norm("attn_norm")};
  const Value queries = layer.has("attn_qkv.weight") ? layer.project(inputs, read_qkv(layer, heads)[0])
                                                     : layer.project(inputs, "attn_q", heads.query_width());
  layer.add(std::move(inputs));
  return attend(layer, heads, queries, cache);
}

Value dense_and_experts(const Builder& layer, Value x) {
  const Value sum = gated_gelu(layer, x);
  layer.add(Elementwise{.in = sum, .norm = layer.rms_norm("post_ffw_norm_1"), .out = sum});

  const MoeConfig moe = read_moe_config(layer, {.gating = kGeGlu});
  // Unlike other tensors of that suffix, this one scales the matrix's input.
  Linear routing = {x, Norm{.weight = layer.vector("ffn_gate_inp.scale", x.width), .epsilon = layer.epsilon()}};
  const Value router =
      layer.project(routing, {layer.matrix("ffn_gate_inp", x.width, moe.experts), inverse_root(x.width)});
  layer.add(std::move(routing));

  const Value routed = routed_experts(layer, moe, router, {x, layer.rms_norm("pre_ffw_norm_2")});
  add_normed(layer, routed, "post_ffw_norm_2", sum);
  return sum;
}

// proj(gelu(inp_gate x) * input)
Value take_layer_input(const Builder& layer, Value x, Value input) {
  Linear linear = {x};
  const Value gate = layer.project(linear, layer.product("inp_gate", x.width, input.width, {Activation::kGelu}));
  layer.add(std::move(linear));
  layer.add(Elementwise{.in = gate, .gate = input, .out = gate});
  return layer.linear(gate, {}, "proj", x.width);
}

void build(const Builder& model) {
  const Keys& keys = model.keys();
  const int last_owner = model.layers() - 1 - keys.size("attention.shared_kv_layers", {0, model.layers() - 1}, 0);
  const int input_width = keys.size("embedding_length_per_layer_input", kHeadWidth.or_zero(), 0);

  const Value x = embed_scaled(model);
  Value inputs;
  int first_input = 0;
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);
    const float output_scale = layer.scalar("layer_output_scale.weight");

    const Heads heads = read_layer_heads(model, layer);
    const Value attended =
        index <= last_owner ? attend_to_own_cache(layer, heads, x) : attend_to_shared_cache(layer, heads, x);
    add_normed(layer, layer.linear(attended, {}, "attn_output", x.width), "post_attention_norm", x);

    const Value fed = has_experts(layer) ? dense_and_experts(layer, x) : gated_gelu(layer, x);
    add_normed(layer, fed, "post_ffw_norm", x, input_width == 0 ? output_scale : 1);
    if (input_width == 0) continue;

    // The inputs come in two batches, because most of a prompt's tokens stop at the last cache and need only the first.
    if (index == 0 || index == last_owner) {
      first_input = index;
      inputs = layer_inputs(model, input_width, index, index < last_owner ? last_owner : model.layers());
    }
    const Value input = inputs.slice((index - first_input) * input_width, input_width);
    add_normed(layer, take_layer_input(layer, x, input), "post_norm", x, output_scale);
  }
  add_head(model, x, model.rms_norm("output_norm"), read_logit_cap(model));
}

}  // namespace

const Family kGemma4 = {"gemma4", build, 1e-6F};

}  // namespace quern::models
