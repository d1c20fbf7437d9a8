// gpt-oss: windows, attention sinks, and experts with biases, whose matrices may be MXFP4.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {
namespace {

// The checkpoint's gate and up matrices take turns row by row, and so do their biases.
void add_matrices(const std::string& name, const std::string& source, const Shape& shape, int part, int parts,
                  Plan& plan) {
  if (plan.has(source + "_blocks")) {
    plan.add_mxfp4_rows(name + ".weight", source, shape, part, parts);
  } else {
    add_joined_experts(name + ".weight", {.source = source, .parts = parts, .transposed = true, .interleaved = true},
                       part, shape, plan);
  }
  const StoredTensor& biases = plan.take(source + "_bias", {shape[2], parts * shape[1]});
  plan.add_values(
      name + ".bias",
      read_slice({.stored = &biases, .columns = shape[1] * shape[2], .rows = 1, .first = part, .column_step = parts}));
  plan.reshape_last({shape[1], shape[2], 1, 1});
}

void add_biased_experts(const Layer& layer, const Experts& experts, Plan& plan) {
  plan.add_linear(layer.to + "ffn_gate_inp", layer.from + "mlp.router", layer.width, experts.count, /*bias=*/true,
                  {.keep_f32 = true});
  const std::string from = layer.from + "mlp.experts.";
  const Shape widening = {layer.width, experts.size, experts.count, 1};
  add_matrices(layer.to + "ffn_gate_exps", from + "gate_up_proj", widening, 0, 2, plan);
  add_matrices(layer.to + "ffn_up_exps", from + "gate_up_proj", widening, 1, 2, plan);
  add_matrices(layer.to + "ffn_down_exps", from + "down_proj", {experts.size, layer.width, experts.count, 1}, 0, 1,
               plan);
}

}  // namespace

void plan_gpt_oss(const Json& given, Plan& plan) {
  const Json config =
      given.with_defaults(R"({"head_dim": 64, "rms_norm_eps": 1e-5, "rope_theta": 150000, "sliding_window": 128})");
  config["swiglu_limit"].require_real(7);
  config["swiglu_alpha"].require_real(1.702);
  pass_over(config, {"experts_per_token", "initial_context_length"});
  if (!config["rope_scaling"] && !config["rope_parameters"]) config["rope_parameters"].reject("is missing");
  const bool bias = config["attention_bias"].flag_or(true);
  const Experts experts = {
      .source = "mlp.", .count = config["num_local_experts"].count(), .size = config["intermediate_size"].count()};
  set_windows(config, 2, plan);
  const std::vector<Layer> layers =
      plan_decoder(config,
                   {.qkv_bias = bias,
                    .output_bias = bias,
                    .norms = kTwoNormsAsNamed,
                    .experts = experts,
                    .feed_forward = [&](const Layer& layer) { add_biased_experts(layer, experts, plan); }},
                   plan);
  for (const Layer& layer : layers) {
    plan.add_vector(layer.to + "attn_sinks.weight", layer.from + "self_attn.sinks",
                    config["num_attention_heads"].count());
  }
}

}  // namespace quern::convert
