#include "models/blocks/feed_forward.h"

#include "base/error.h"

namespace quern::models {
namespace {

ExpertMatrices read_matrices(const Builder& layer, std::string_view name, int columns, int rows, int experts) {
  return {.weights = layer.tensor(fmt::format("{}.weight", name), {columns, rows, experts, 1}),
          .scales = layer.vector_if_present(fmt::format("{}.scale", name), experts)};
}

}  // namespace

Value project_hidden(const Builder& layer, Linear& linear, int hidden, Gating gating, std::string_view suffix) {
  const int width = linear.in.width;
  const Value out = layer.project(linear, layer.product(fmt::format("ffn_gate{}", suffix), width, hidden, gating.gate));
  linear.projections.back().up = layer.product(fmt::format("ffn_up{}", suffix), width, hidden, gating.up);
  return out;
}

Value dense_hidden(const Builder& layer, Value in, const Norm& norm, Gating gating) {
  Linear inputs = {in, norm};
  const Value hidden = project_hidden(layer, inputs, layer.size("feed_forward_length", kWidth), gating);
  layer.add(std::move(inputs));
  return hidden;
}

void add_dense(const Builder& layer, Value x, const Norm& norm, Gating gating) {
  layer.add_linear(dense_hidden(layer, x, norm, gating), "ffn_down", x);
}

MoeConfig read_moe_config(const Builder& layer, Routing::Scores default_scores, std::optional<int> default_hidden) {
  const Keys& keys = layer.keys();
  MoeConfig moe;
  moe.experts = keys.size("expert_count", kCount);
  moe.hidden = layer.size("expert_feed_forward_length", kWidth, default_hidden);
  Routing& routing = moe.routing;
  routing.chosen = layer.size("expert_used_count", {1, moe.experts});
  const int scores = keys.size("expert_gating_func", {0, 2}, 0);
  routing.scores = scores == 0 ? default_scores : scores == 1 ? Routing::kSoftmax : Routing::kSigmoid;
  routing.choice_bias = layer.vector_if_present("exp_probs_b.bias", moe.experts);
  if (keys.real("expert_weights_scale", 0) != 0) routing.scale = keys.positive("expert_weights_scale");
  if (keys.size("expert_group_used_count", kCount.or_zero(), 0) > 0 &&
      keys.size("expert_group_used_count", kCount) < keys.size("expert_group_count", kCount.or_zero(), 0)) {
    keys.reject("expert_group_count", "choosing experts by groups is not supported");
  }
  return moe;
}

void add_experts(const Builder& layer, const MoeConfig& moe, Value router, Value in, std::optional<Norm> norm,
                 Value out) {
  Experts op = {.in = in, .norm = norm, .router = router, .routing = moe.routing};
  if (layer.has("ffn_gate_up_exps.weight")) {
    op.gate = op.up = read_matrices(layer, "ffn_gate_up_exps", in.width, 2 * moe.hidden, moe.experts);
    op.up.first_row = moe.hidden;
  } else {
    op.gate = read_matrices(layer, "ffn_gate_exps", in.width, moe.hidden, moe.experts);
    op.up = read_matrices(layer, "ffn_up_exps", in.width, moe.hidden, moe.experts);
  }
  op.gate.activation = moe.gating.gate;
  op.up.activation = moe.gating.up;
  op.down = read_matrices(layer, "ffn_down_exps", moe.hidden, out.width, moe.experts);
  // Ollama's name for those scales, in Gemma 4.
  if (!op.down.scales) op.down.scales = layer.vector_if_present("ffn_gate_inp.per_expert_scale", moe.experts);
  op.add = out.buffer == in.buffer;
  op.out = out;
  layer.add(std::move(op));
}

void add_moe(const Builder& layer, const MoeConfig& moe, Value x, const Norm& norm) {
  add_experts(layer, moe, layer.linear(x, norm, "ffn_gate_inp", moe.experts), x, norm, x);
}

}  // namespace quern::models
