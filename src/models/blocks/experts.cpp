#include "models/blocks/experts.h"

#include <algorithm>

#include "base/error.h"

namespace quern::models {
namespace {

ExpertMatrices read_matrices(const Builder& layer, const MoeConfig& moe, std::string_view name, int columns, int rows) {
  ExpertMatrices all = {.weights = layer.tensor(fmt::format("{}.weight", name), {columns, rows, moe.experts, 1}),
                        .scales = layer.vector_if_present(fmt::format("{}.scale", name), moe.experts)};
  if (moe.style.biases) {
    const std::string biases = fmt::format("{}.bias", name);
    all.biases = layer.add_vector(biases, layer.floats(biases, {rows, moe.experts}));
  }
  all.rotation = layer.rotation(all.weights);
  return all;
}

void read_groups(const Keys& keys, MoeConfig& moe) {
  const int groups = keys.size("expert_group_count", kCount.or_zero(), 0);
  const int chosen = keys.size("expert_group_used_count", kCount.or_zero(), 0);
  if (chosen == 0 || chosen >= groups) return;
  if (moe.experts % groups != 0)
    keys.reject("expert_group_count", fmt::format("it must divide the {} experts", moe.experts));
  const int size = moe.experts / groups;
  if (chosen * size < moe.routing.chosen) {
    keys.reject("expert_group_used_count", fmt::format("those groups must hold {} experts", moe.routing.chosen));
  }
  moe.routing.groups = groups;
  moe.routing.chosen_groups = chosen;
  moe.routing.group_best = std::min(2, size);
}

Routing::Scores read_scores(const Keys& keys, Routing::Scores fallback) {
  constexpr std::string_view kKey = "expert_gating_func";
  switch (keys.size(kKey, {0, 4}, 0)) {
    case 0: return fallback;
    case 1: return Routing::kSoftmax;
    case 2: return Routing::kSigmoid;
    case 4: return Routing::kRootOfSoftplus;
    default: keys.reject(kKey, "it must be 1 (softmax), 2 (sigmoid) or 4 (the root of softplus)");
  }
}

bool has_shared_expert(const Builder& layer, const MoeStyle& style) {
  if (style.shared != MoeStyle::kShared) return style.shared == MoeStyle::kGatedShared;
  return layer.keys().size("expert_shared_count", kCount.or_zero(), 0) > 0 || layer.has("ffn_up_shexp.weight") ||
         layer.has("ffn_down_shexp.weight");
}

}  // namespace

void renormalize_tiny_scores(const Builder& /*layer*/, MoeConfig& moe) { moe.routing.least_total = 1e-20F; }

bool has_experts(const Builder& layer) {
  const Keys& keys = layer.keys();
  const int dense_layers = keys.size("leading_dense_block_count", kCount.or_zero(), 0);
  const int period = std::max(1, keys.size("interleave_moe_layer_step", kCount.or_zero(), 0));
  return keys.size("expert_count", kCount.or_zero(), 0) > 0 && layer.index() >= dense_layers &&
         (layer.index() + 1) % period == 0;
}

MoeConfig read_moe_config(const Builder& layer, const MoeStyle& style, std::optional<int> experts) {
  const Keys& keys = layer.keys();
  MoeConfig moe = {style, experts ? *experts : keys.size("expert_count", kCount)};
  Routing& routing = moe.routing;
  routing.chosen = layer.size("expert_used_count", {1, moe.experts});
  const int dense = layer.size("feed_forward_length", kWidth.or_zero(), 0);
  moe.hidden =
      layer.size("expert_feed_forward_length", kWidth, style.splits_dense_width ? dense / routing.chosen : dense);

  routing.scores = read_scores(keys, style.default_scores);
  routing.choice_bias = layer.vector_if_present("exp_probs_b.bias", moe.experts);
  routing.renormalize = style.always_renormalizes || keys.flag("expert_weights_norm", false);
  routing.scale = keys.factor("expert_weights_scale", 1);
  read_groups(keys, moe);
  if (style.adjust != nullptr) style.adjust(layer, moe);
  return moe;
}

Value routed_experts(const Builder& layer, const MoeConfig& moe, Value router, const Branch& branch) {
  const int width = branch.in.width;
  const Gating& gating = moe.style.gating;
  Experts op = {.in = branch.in, .norm = branch.norm, .router = router, .routing = moe.routing};
  op.routing.scale *= branch.scale;
  op.gated = gating.layout != Gating::kNoGate;
  if (op.gated && layer.has("ffn_gate_up_exps.weight")) {
    op.gate = op.up = read_matrices(layer, moe, "ffn_gate_up_exps", width, 2 * moe.hidden);
    op.up.first_row = moe.hidden;
  } else {
    if (op.gated) op.gate = read_matrices(layer, moe, "ffn_gate_exps", width, moe.hidden);
    op.up = read_matrices(layer, moe, "ffn_up_exps", width, moe.hidden);
  }
  op.gate.activation = gating.gate;
  op.up.activation = gating.up;
  op.down = read_matrices(layer, moe, "ffn_down_exps", moe.hidden, width);
  // Ollama's name for those scales, in Gemma 4.
  if (!op.down.scales) op.down.scales = layer.vector_if_present("ffn_gate_inp.per_expert_scale", moe.experts);
  op.add = branch.sum.has_value();
  op.out = branch.sum ? *branch.sum : layer.value(width);
  layer.add(op);
  return op.out;
}

Value mixture(const Builder& layer, const MoeConfig& moe, const Branch& branch) {
  Linear inputs = {branch.in, branch.norm};
  const Value router = layer.project(inputs, "ffn_gate_inp", moe.experts);
  std::optional<Value> narrow;
  std::optional<Value> gate;
  std::optional<Value> hidden;
  if (moe.latent) narrow = layer.project(inputs, moe.latent->down, moe.latent->width);
  if (moe.style.shared == MoeStyle::kGatedShared) {
    gate = layer.project(inputs, layer.product("ffn_gate_inp_shexp", branch.in.width, 1, {Activation::kSigmoid}));
  }
  // Several shared experts act as one wide one. Converters disagree on what the keys for its width mean.
  if (has_shared_expert(layer, moe.style)) {
    hidden = project_hidden(layer, inputs, layer.rows("ffn_up_shexp"), moe.shared_gating.value_or(moe.style.gating),
                            "_shexp");
  }
  layer.add(std::move(inputs));

  Value sum;
  if (narrow) {
    const Value routed = routed_experts(layer, moe, router, {*narrow});
    std::optional<Norm> norm;
    if (!moe.latent->norm.empty()) norm = layer.rms_norm(moe.latent->norm, routed.width);
    sum = add_output(layer, branch, routed, moe.latent->up, norm);
  } else {
    sum = routed_experts(layer, moe, router, branch);
  }
  if (!hidden) return sum;
  if (!gate) return add_output(layer, {.sum = sum, .scale = branch.scale}, *hidden, "ffn_down_shexp");
  const Value shared = add_output(layer, {.scale = branch.scale}, *hidden, "ffn_down_shexp");
  layer.add(Elementwise{.in = shared, .gate = gate, .plus = sum, .out = sum});
  return sum;
}

Value clamped_feed_forward(const Builder& layer, const Branch& branch, Routing::Scores scores, VectorId table) {
  const Gating routed = read_clamped_gating(layer, "swiglu_clamp_exp");
  const Gating shared =
      layer.keys().has("swiglu_clamp_shexp") ? read_clamped_gating(layer, "swiglu_clamp_shexp") : routed;
  if (!has_experts(layer)) return dense(layer, branch, shared);
  MoeStyle style = kDeepSeek3Experts;
  style.default_scores = scores;
  style.gating = routed;
  style.adjust = renormalize_tiny_scores;
  MoeConfig moe = read_moe_config(layer, style);
  moe.shared_gating = shared;
  moe.routing.table = table;
  return mixture(layer, moe, branch);
}

}  // namespace quern::models
