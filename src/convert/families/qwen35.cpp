// Qwen3-Next, and Qwen3.5 dense and with experts: gated delta nets, and gated attention in every few layers.
#include "convert/families/qwen35.h"

#include <fmt/core.h>

#include "convert/experts.h"
#include "convert/families.h"
#include "convert/orders.h"
#include "convert/rope.h"

namespace quern::convert {
namespace {

struct DeltaNet {
  int64_t key_heads;
  int64_t value_heads;
  int64_t size;
  int64_t taps;
  bool is_next;  // Qwen3-Next's, whose input matrices are fused, and whose heads GGUF leaves in their order

  Order value_order(int64_t each, int64_t start = 0) const {
    return is_next ? Order() : interleaved_values(key_heads, value_heads, each, start);
  }
};

DeltaNet plan_delta_net(const Json& config, bool is_next, Plan& plan) {
  const DeltaNet net = {config["linear_num_key_heads"].count(), config["linear_num_value_heads"].count(),
                        config["linear_key_head_dim"].count(), config["linear_conv_kernel_dim"].count(), is_next};
  if (net.value_heads % net.key_heads != 0) config["linear_num_key_heads"].reject("must divide linear_num_value_heads");
  if (config["linear_value_head_dim"].count() != net.size) {
    config["linear_value_head_dim"].reject("must equal linear_key_head_dim");
  }
  plan.set_count("ssm.conv_kernel", net.taps);
  plan.set_count("ssm.state_size", net.size);
  plan.set_count("ssm.group_count", net.key_heads);
  plan.set_count("ssm.time_step_rank", net.value_heads);
  plan.set_count("ssm.inner_size", net.value_heads * net.size);
  return net;
}

// The matrix in_proj_qkvz holds, for each key head in turn, its queries, its keys, its values and their gates.
void add_fused_inputs(const Layer& part, const DeltaNet& net, Plan& plan) {
  const int64_t size = net.size;
  const int64_t keys = net.key_heads * size;
  const int64_t values = net.value_heads * size;
  const int64_t share = values / net.key_heads;
  const auto stored_row = [=](int64_t row, int64_t each, int64_t start) {
    return row / each * 2 * (size + share) + start + row % each;
  };
  const std::string source = part.from + "in_proj_qkvz.weight";
  plan.add_rows(part.to + "attn_qkv.weight", source, part.width, 2 * (keys + values), 2 * keys + values,
                [=](int64_t row) {
                  return row < 2 * keys ? stored_row(row % keys, size, row / keys * size)
                                        : stored_row(row - 2 * keys, share, 2 * size);
                });
  plan.add_rows(part.to + "attn_gate.weight", source, part.width, 2 * (keys + values), values,
                [=](int64_t row) { return stored_row(row, share, 2 * size + share); });
  add_projection(part, "ssm_ba", "in_proj_ba", part.width, 2 * net.value_heads, plan);
}

void add_delta_net(const Layer& layer, const DeltaNet& net, Plan& plan) {
  const int64_t queries_and_keys = 2 * net.key_heads * net.size;
  const int64_t values = net.value_heads * net.size;
  const int64_t channels = queries_and_keys + values;
  const Order by_channel = net.value_order(net.size, queries_and_keys);
  const Order by_value = net.value_order(net.size);
  const Transform by_head = {.outputs = net.value_order(1)};
  const Layer part = layer.within("linear_attn.");
  if (net.is_next) {
    add_fused_inputs(part, net, plan);
  } else {
    add_projection(part, "attn_qkv", "in_proj_qkv", layer.width, channels, plan, {.outputs = by_channel});
    add_projection(part, "attn_gate", "in_proj_z", layer.width, values, plan, {.outputs = by_value});
    add_projection(part, "ssm_alpha", "in_proj_a", layer.width, net.value_heads, plan, by_head);
    add_projection(part, "ssm_beta", "in_proj_b", layer.width, net.value_heads, plan, by_head);
  }
  add_projection(part, "ssm_conv1d", "conv1d", net.taps, channels, plan, {.outputs = by_channel, .keep_f32 = true});
  plan.add_vector(part.to + "ssm_dt.bias", part.from + "dt_bias", net.value_heads, by_head);
  plan.add_values(part.to + "ssm_a",
                  decay_rates(plan.read_vector(part.from + "A_log", net.value_heads, by_head.outputs)));
  add_norm(part, "ssm_norm", "norm", net.size, plan);  // the one norm with no offset
  add_projection(part, "ssm_out", "out_proj", values, layer.width, plan, {.inputs = by_value});
}

void add_attention(const Layer& layer, const Heads& heads, Plan& plan) {
  const int64_t queries = heads.queries * heads.size;
  add_projection(layer, "attn_q", "self_attn.q_proj", layer.width, 2 * queries, plan);  // each head has a gate too
  add_projection(layer, "attn_k", "self_attn.k_proj", layer.width, heads.keys * heads.size, plan);
  add_projection(layer, "attn_v", "self_attn.v_proj", layer.width, heads.keys * heads.size, plan);
  add_norm(layer, "attn_q_norm", "self_attn.q_norm", heads.size, plan, kNormOffset);
  add_norm(layer, "attn_k_norm", "self_attn.k_norm", heads.size, plan, kNormOffset);
  add_projection(layer, "attn_output", "self_attn.o_proj", queries, layer.width, plan);
}

bool has_mtp_head(const Plan& plan) { return plan.has("mtp.layers.0.input_layernorm.weight"); }

void set_layer_kinds(std::vector<bool> attends, Plan& plan) {
  if (const int64_t period = period_of(attends)) return plan.set_count("full_attention_interval", period);
  if (has_mtp_head(plan)) attends.push_back(true);
  attends.flip();
  plan.set("attention.recurrent_layers", std::move(attends));
}

// Returns the head's layer, whose own tensors are still to be added.
Layer plan_mtp_head(const Layer& last, Plan& plan) {
  const Layer block = plan_mtp_layer(last, "mtp.", plan);
  add_projection(block, "nextn.eh_proj", "fc", 2 * block.width, block.width, plan);
  add_norm(block, "nextn.enorm", "pre_fc_norm_embedding", block.width, plan, kNormOffset);
  add_norm(block, "nextn.hnorm", "pre_fc_norm_hidden", block.width, plan, kNormOffset);
  add_norm(block, "nextn.shared_head_norm", "norm", block.width, plan, kNormOffset);
  return block.within("layers.0.");
}

// `add_feed_forward(layer)` adds what follows a layer's second norm.
void plan_layers(const Json& config, bool is_next, Plan& plan, const AddToLayer& add_feed_forward) {
  if (const Json gate = config["output_gate_type"]; gate.text_or("") != "silu") gate.require_text("swish");
  const QwenMixers mixers = plan_qwen_mixers(config, is_next, plan);
  std::vector<Layer> layers = plan_stack(config, plan);
  if (has_mtp_head(plan)) layers.push_back(plan_mtp_head(layers.back(), plan));
  for (const Layer& layer : layers) {
    add_norm(layer, "attn_norm", "input_layernorm", layer.width, plan, kNormOffset);
    mixers.add(layer);
    add_norm(layer, "post_attention_norm", "post_attention_layernorm", layer.width, plan, kNormOffset);
    add_feed_forward(layer);
  }
  plan.add_vector("output_norm.weight", plan.model() + "norm.weight", layers[0].width, {.plus = kNormOffset});
  plan.ignore_starting("mtp.");  // further MTP heads, or a part of one
}

}  // namespace

QwenMixers plan_qwen_mixers(const Json& given, bool is_next, Plan& plan, std::string_view attention_type) {
  const Json config = given.with_defaults(R"({"partial_rotary_factor": 0.25, "head_dim": 256})");
  config["hidden_act"].require_text("silu");
  config["attention_bias"].require_flag(false);
  config["attn_output_gate"].require_flag(true);
  const Heads heads = read_heads(config);
  const DeltaNet net = plan_delta_net(config, is_next, plan);
  const std::vector<bool> attends =
      full_attention_layers(config, "linear_attention", config["full_attention_interval"].count_or(4), attention_type);
  plan.set_count("context_length", plan_rope(config, heads.size, plan, RopeKind::kPartial));
  if (!is_next) set_rope_sections(config, {11, 11, 10, 0}, plan);
  set_heads(heads, plan);
  set_layer_kinds(attends, plan);
  return {attends, [attends, heads, net, &plan](const Layer& layer) {
            if (layer.index == std::ssize(attends) || attends[layer.index]) {
              add_attention(layer, heads, plan);
            } else {
              add_delta_net(layer, net, plan);
            }
          }};
}

AddToLayer plan_qwen_experts(const Json& config, Plan& plan) {
  const Experts experts = {
      .source = "mlp.", .count = config["num_experts"].count(), .size = config["moe_intermediate_size"].count()};
  const Ffn shared = {
      .source = "mlp.shared_expert.", .size = config["shared_expert_intermediate_size"].count(), .shared_expert = true};
  set_experts(experts, config["num_experts_per_tok"], plan);
  plan.set_count("expert_shared_feed_forward_length", shared.size);
  return [experts, shared, &plan](const Layer& layer) {
    add_experts(layer, experts, layer.width, plan);
    add_ffn(layer, shared, plan);
    plan.add_vector(layer.to + "ffn_gate_inp_shexp.weight", layer.from + "mlp.shared_expert_gate.weight", layer.width);
  };
}

void plan_qwen35(const Json& config, Plan& plan) {
  const Ffn ffn = {.size = config["intermediate_size"].count()};
  plan.set_count("feed_forward_length", ffn.size);
  plan_layers(config, /*is_next=*/false, plan, [&](const Layer& layer) { add_ffn(layer, ffn, plan); });
}

void plan_qwen35_moe(const Json& config, Plan& plan) {
  plan_layers(config, /*is_next=*/false, plan, plan_qwen_experts(config, plan));
}

void plan_qwen3_next(const Json& config, Plan& plan) {
  config["decoder_sparse_step"].require_real(1);
  config["norm_topk_prob"].require_flag(true);
  if (!config["mlp_only_layers"].items().empty()) config["mlp_only_layers"].reject("is supported only when empty");
  plan_layers(config, /*is_next=*/true, plan, plan_qwen_experts(config, plan));
}

}  // namespace quern::convert
