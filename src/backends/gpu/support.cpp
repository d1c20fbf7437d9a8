#include "backends/gpu/support.h"

#include <variant>
#include <vector>

namespace quern::gpu {
namespace {

// Each struct is taken apart by a binding, so that the build stops here when one gains a field.
class Needs {
 public:
  std::optional<std::string_view> missing;

  void lacks(bool needed, std::string_view feature) {
    if (needed && !missing) missing = feature;
  }

  template <class T>
  void check(const std::optional<T>& maybe) {
    if (maybe) check(*maybe);
  }
  template <class T>
  void check(const std::vector<T>& list) {
    for (const T& item : list) check(item);
  }

  void check(const Activation& activation) {
    const auto& [kind, limit] = activation;
    switch (kind) {
      case Activation::kNone:
      case Activation::kSilu:
      case Activation::kGelu:
      case Activation::kSigmoid:
      case Activation::kSoftCap:
      case Activation::kSitu: break;
      case Activation::kGeluErf: return lacks(true, "the exact GELU");
      case Activation::kReluSquared: return lacks(true, "the squared ReLU");
      case Activation::kSoftplus: return lacks(true, "softplus");
      case Activation::kClamp:
      case Activation::kClampedSilu:
      case Activation::kOaiGate:
      case Activation::kOaiUp: return lacks(true, "clamped activations");
    }
  }
  void check(const Norm& norm) {
    const auto& [weight, bias, epsilon, center, per_run, max_length] = norm;
    lacks(per_run, "norms with weights for each head or group");
    lacks(max_length != 0, "clipping a vector's length");
  }
  void check(const Rotation& /*rotation*/) { lacks(true, "rotated weights"); }
  void check(const Rope& rope) {
    const auto& [pairing, turns_per_position, magnitude, offset, lag] = rope;
    lacks(offset != 0, "RoPE on a head's later features");
    lacks(lag != 0, "RoPE at a block's first position");
  }
  void check(const KvCache& cache) {
    const auto& [heads, key_width, value_width, windowed, values_in_keys, stride] = cache;
    lacks(stride != 0, "sparse attention");
    lacks(values_in_keys, "latent attention whose values lie in its keys");
  }
  void check(const Product& product) {
    const auto& [weight, scale, bias, activation, rotation] = product;
    check(activation);
    check(rotation);
  }
  void check(const Projection& projection) {
    const auto& [product, up, first_input, add, out] = projection;
    check(product);
    check(up);
  }
  void check(const HeadTransform& steps) {
    const auto& [norm, rope, rope_first] = steps;
    check(norm);
    lacks(norm && rope && rope_first, "a norm after RoPE");
  }
  void check(const Routing& routing) {
    const auto& [scores, choice_bias, chosen, renormalize, scale, groups, chosen_groups, group_best, chooses_by_logits,
                 weights_input, table, least_total] = routing;
    lacks(routing.has_groups(), "choosing experts by groups");
    lacks(chooses_by_logits, "choosing experts by logits");
    lacks(weights_input, "weighting the inputs of experts");
    lacks(scores == Routing::kRootOfSoftplus, "scoring experts by softplus");
    lacks(table.has_value(), "choosing experts from a table");
    lacks(least_total != Routing{}.least_total, "experts with very small scores");
  }
  void check(const ExpertMatrices& matrices) {
    const auto& [weights, first_row, scales, activation, biases, rotation] = matrices;
    check(activation);
    check(rotation);
    lacks(biases.has_value(), "experts with biases");
  }

  void check(const Embed& op) {
    const auto& [table, first_column, scale, positions, out, rotation] = op;
    check(rotation);
  }
  void check(const Linear& op) {
    const auto& [in, norm, projections] = op;
    check(norm);
    check(projections);
  }
  void check(const Elementwise& op) {
    const auto& [in, norm, norm_width, gate, gate_activation, plus, scale, out] = op;
    check(norm);
    check(gate_activation);
    lacks(gate && gate->width != 1 && gate->width != in.width, "one gate for each head");
  }
  void check(const Blend& op) {
    const auto& [candidates, norm, out, averages_normed] = op;
    lacks(averages_normed, "blending normalised residuals");
    check(norm);
  }
  void check(const StoreKv& op) {
    const auto& [cache, keys, values, key_transform, value_transform] = op;
    check(key_transform);
    check(value_transform);
  }
  void check(const Attention& op) {
    const auto& [cache, queries, query_transform, scale, out, mask, position_scale, score_cap, sinks, token_sinks,
                 continues, log_totals, selection, distance_bias, result_rope] = op;
    check(query_transform);
    lacks(mask.chunked, "chunked attention");
    lacks(mask != Attention::Mask{}, "attention with a drafter's mask");
    lacks(position_scale.has_value(), "scaling queries by their position");
    lacks(score_cap != 0, "a soft cap on attention scores");
    lacks(sinks || token_sinks, "attention sinks");
    lacks(continues || log_totals, "attention over two caches");
    lacks(selection.has_value(), "sparse attention");
    lacks(distance_bias.has_value(), "a bias on attention scores by distance");
    lacks(result_rope.has_value(), "RoPE on the results of attention");
  }
  void check(const CausalConv1d& op) {
    const auto& [in, in_gate, taps, weights, activation, out_gate, out, bias, dilation, token_weights] = op;
    check(activation);
    lacks(bias.has_value(), "a convolution with a bias");
    lacks(dilation != 1, "a dilated convolution");
    lacks(token_weights.has_value(), "a convolution whose weights depend on the token");
  }
  void check(const DeltaRule& op) {
    const auto& [head_width, queries, keys, values, beta, gate, gate_bias, rates, floor, out, grouped_heads] = op;
    lacks(grouped_heads && keys.width != values.width && keys.width != head_width, "a delta rule with grouped heads");
  }
  void check(const Experts& op) {
    const auto& [in, norm, router, routing, gate, up, down, add, out, gated] = op;
    lacks(!gated, "experts without a gate");
    check(norm);
    check(routing);
    for (const ExpertMatrices* matrices : {&gate, &up, &down}) check(*matrices);
  }
  void check(const SelectiveScan& /*op*/) { lacks(true, "Mamba-2's selective scan"); }
  void check(const EmbedNgrams& /*op*/) { lacks(true, "n-gram embeddings"); }
  void check(const MixStreams& /*op*/) { lacks(true, "hyper-connections"); }
  void check(const Similarity& /*op*/) { lacks(true, "the gates of n-gram embeddings"); }
  void check(const PoolBlocks& /*op*/) { lacks(true, "pooling blocks of positions"); }
  void check(const Indexer& /*op*/) { lacks(true, "sparse attention"); }
};

}  // namespace

std::optional<std::string_view> missing_feature(const Program& program, const Capacity& capacity,
                                                const HostExpertOptions& on_host) {
  Needs needs;
  needs.check(program.caches);
  needs.check(program.ropes);
  for (const Op& op : program.ops) {
    if (!on_host.includes(op)) std::visit([&needs](const auto& known) { needs.check(known); }, op);
  }
  for (const WeightType type : {capacity.key_type, capacity.value_type})
    needs.lacks(!program.caches.empty() && type == WeightType::kQ4_0, "keys or values in Q4_0");
  return needs.missing;
}

}  // namespace quern::gpu
