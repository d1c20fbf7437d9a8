// Qwen3.5, dense or with experts: gated delta nets, with gated attention in every few layers.
#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/convolution.h"
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

bool is_delta_net(const Builder& layer) {
  const Keys& keys = layer.keys();
  if (keys.has("attention.recurrent_layers")) return layer.size("attention.recurrent_layers", {0, 1}) == 1;
  // Ollama marks these layers by giving them no key heads.
  if (layer.size("attention.head_count_kv", kCount.or_zero(), 1) == 0) return true;
  if (keys.is_list("attention.head_count_kv") && !keys.has("full_attention_interval")) {
    return layer.has("ssm_out.weight");
  }
  return (layer.index() + 1) % keys.size("full_attention_interval", kCount, 4) != 0;
}

void add_delta_net(const Builder& layer, Value x, const Norm& norm) {
  const Keys& keys = layer.keys();
  const int head_width = keys.size("ssm.state_size", kHeadWidth);
  const int key_heads = keys.size("ssm.group_count", kCount);
  const int value_heads = keys.size("ssm.time_step_rank", kCount);
  if (value_heads % key_heads != 0) {
    keys.reject("ssm.group_count", fmt::format("it must divide the {} value heads", value_heads));
  }
  const int key_width = key_heads * head_width;
  const int value_width = value_heads * head_width;

  Linear inputs = {x, norm};
  const std::vector<Product> wide =
      layer.stacked("attn_qkv_gate", x.width, {{"attn_qkv", 2 * key_width + value_width}, {"attn_gate", value_width}});
  const std::vector<Product> narrow =
      layer.stacked("ssm_beta_alpha", x.width, {{"ssm_beta", value_heads}, {"ssm_alpha", value_heads}});
  const Value qkv = layer.project(inputs, wide[0]);
  const Value out_gate = layer.project(inputs, wide[1]);
  const Value beta = layer.project(inputs, narrow[0]);
  const Value decay_gate = layer.project(inputs, narrow[1]);
  layer.add(std::move(inputs));

  CausalConv1d convolve = read_convolution(layer, qkv, keys.size("ssm.conv_kernel", kTaps), {"ssm_conv1d.weight"});
  convolve.activation = {Activation::kSilu};
  layer.add(convolve);

  const Value out = layer.value(value_width);
  layer.add(DeltaRule{.head_width = head_width,
                      .queries = qkv.slice(0, key_width),
                      .keys = qkv.slice(key_width, key_width),
                      .values = qkv.slice(2 * key_width, value_width),
                      .beta = beta,
                      .gate = decay_gate,
                      .gate_bias = layer.vector(layer.has("ssm_dt") ? "ssm_dt" : "ssm_dt.bias", value_heads),
                      .rates = layer.vector("ssm_a", value_heads),
                      .out = out});
  layer.add(Elementwise{.in = out,
                        .norm = layer.rms_norm("ssm_norm", head_width),
                        .norm_width = head_width,
                        .gate = out_gate,
                        .gate_activation = {Activation::kSilu},
                        .out = out});
  layer.add_linear(out, "ssm_out", x);
}

void add_gated_attention(const Builder& model, const Builder& layer, Value x, const Norm& norm) {
  Heads heads = read_heads(layer);
  const int width = heads.cache.key_width;
  if (heads.cache.value_width != width) layer.keys().reject("attention.value_length", "it must equal the keys' length");
  read_qk_norms(layer, heads);
  heads.set_rope(add_rope(model, Rope::Pairing::kNeox, width));

  // In attn_q, each head's queries are followed by its gates.
  Linear inputs = {x, norm};
  const std::vector<Product> products = layer.stacked(
      "attn_qkv", x.width,
      {{"attn_q", 2 * heads.query_width()}, {"attn_k", heads.key_width()}, {"attn_v", heads.value_width()}});
  const Product& both = products[0];
  const Value queries = layer.value(heads.query_width());
  const Value gates = layer.value(heads.query_width());
  for (int first = 0; first < heads.query_width(); first += width) {
    inputs.projections.push_back(
        {.product = layer.rows_of(both, 2 * first, width), .out = queries.slice(first, width)});
    inputs.projections.push_back(
        {.product = layer.rows_of(both, 2 * first + width, width), .out = gates.slice(first, width)});
  }
  const Qkv qkv = {queries, layer.project(inputs, products[1]), layer.project(inputs, products[2])};
  layer.add(std::move(inputs));

  const Value out = attend(layer, heads, qkv);
  layer.add(Elementwise{.in = out, .gate = gates, .gate_activation = {Activation::kSigmoid}, .out = out});
  layer.add_linear(out, "attn_output", x);
}

// x += experts(h) + sigmoid(gate h) * shared_expert(h), with h = norm(x)
void add_experts_and_shared(const Builder& layer, Value x, const Norm& norm) {
  const MoeConfig moe = read_moe_config(layer, Routing::kSoftmax);
  Linear inputs = {x, norm};
  const Value router = layer.project(inputs, "ffn_gate_inp", moe.experts);
  const Value gate = layer.project(inputs, layer.product("ffn_gate_inp_shexp", x.width, 1, {Activation::kSigmoid}));
  const Value hidden =
      project_hidden(layer, inputs, layer.size("expert_shared_feed_forward_length", kWidth), kSwiGlu, "_shexp");
  layer.add(std::move(inputs));

  add_experts(layer, moe, router, x, norm, x);
  const Value shared = layer.linear(hidden, {}, "ffn_down_shexp", x.width);
  layer.add(Elementwise{.in = shared, .gate = gate, .plus = x, .out = x});
}

void add_feed_forward(const Builder& layer, Value x, bool has_experts) {
  if (has_experts) {
    add_experts_and_shared(layer, x, layer.rms_norm("post_attention_norm"));
  } else {
    add_dense(layer, x, layer.rms_norm("post_attention_norm"));
  }
}

void build_any_qwen35(const Builder& model, bool has_experts) {
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    if (is_delta_net(layer)) {
      add_delta_net(layer, x, layer.rms_norm("attn_norm"));
    } else {
      add_gated_attention(model, layer, x, layer.rms_norm("attn_norm"));
    }
    add_feed_forward(layer, x, has_experts);
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

// One more layer, on x = eh_proj [norm(this token's row of the table); norm(the last token's embedding)]. It shares the
// model's table and head.
void add_mtp_head(const Builder& model, bool has_experts) {
  Program& program = model.program();
  const Builder layer = model.layer(model.layers());
  const int width = model.width();
  Op head = std::move(program.ops.back());
  program.ops.pop_back();

  // A convolution that only delays, so that the last embedding is forked and rolled back with the rest of the state.
  std::vector<float> delay(2 * static_cast<size_t>(width));
  std::fill_n(delay.begin(), width, 1.0F);
  const Value previous = model.value(width);
  model.add(
      CausalConv1d{.in = program.embedding, .taps = 2, .weights = layer.add_vector("delay", delay), .out = previous});
  program.mtp_head = {program.ops.size(), previous};

  const Value both = model.value(2 * width);
  const Value token = both.slice(0, width);
  model.add(Embed{.table = model.matrix("token_embd", width, model.vocabulary()), .out = token});
  model.add(Elementwise{.in = token, .norm = layer.rms_norm("nextn.enorm"), .out = token});
  model.add(Elementwise{.in = previous, .norm = layer.rms_norm("nextn.hnorm"), .out = both.slice(width, width)});
  const Value x = layer.linear(both, {}, "nextn.eh_proj", width);
  add_gated_attention(model, layer, x, layer.rms_norm("attn_norm"));
  add_feed_forward(layer, x, has_experts);
  const Norm norm = layer.has("nextn.shared_head_norm.weight") ? layer.rms_norm("nextn.shared_head_norm")
                                                               : model.rms_norm("output_norm");
  model.add(Elementwise{.in = x, .norm = norm, .out = program.embedding});
  model.add(std::move(head));
}

}  // namespace

void build_qwen35(const Builder& model) { build_any_qwen35(model, false); }
void build_qwen35moe(const Builder& model) { build_any_qwen35(model, true); }
void add_qwen35_mtp_head(const Builder& model) { add_mtp_head(model, false); }
void add_qwen35moe_mtp_head(const Builder& model) { add_mtp_head(model, true); }

}  // namespace quern::models
