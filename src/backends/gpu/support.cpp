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

  void check(const Norm& norm) {
    const auto& [weight, bias, epsilon, center, per_run, max_length] = norm;
    lacks(max_length != 0, "clipping a vector's length");
  }
  void check(const Rotation& /*rotation*/) { lacks(true, "rotated weights"); }
  void check(const Rope& rope) {
    const auto& [pairing, turns_per_position, magnitude, offset, lag] = rope;
    lacks(lag != 0, "RoPE at a block's first position");
  }
  void check(const KvCache& cache) {
    const auto& [heads, key_width, value_width, windowed, values_in_keys, stride] = cache;
    lacks(stride != 0, "sparse attention");
  }
  void check(const Product& product) {
    const auto& [weight, scale, bias, activation, rotation] = product;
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
  }
  void check(const Routing& routing) {
    const auto& [scores, choice_bias, chosen, renormalize, scale, groups, chosen_groups, group_best, chooses_by_logits,
                 weights_input, table, least_total] = routing;
    lacks(weights_input, "weighting the inputs of experts");
    lacks(table.has_value(), "choosing experts from a table");
  }
  void check(const ExpertMatrices& matrices) {
    const auto& [weights, first_row, scales, activation, biases, rotation] = matrices;
    check(rotation);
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
    lacks(token_sinks || continues || log_totals, "attention over two caches");
    lacks(selection.has_value(), "sparse attention");
    lacks(distance_bias.has_value(), "a bias on attention scores by distance");
    lacks(result_rope.has_value(), "RoPE on the results of attention");
  }
  void check(const CausalConv1d& op) {
    const auto& [in, in_gate, taps, weights, activation, out_gate, out, bias, dilation, token_weights] = op;
    lacks(dilation != 1, "a dilated convolution");
    lacks(token_weights.has_value(), "a convolution whose weights depend on the token");
  }
  static void check(const DeltaRule& op) {
    [[maybe_unused]] const auto& [head_width, queries, keys, values, beta, gate, gate_bias, rates, floor, out,
                                  grouped_heads] = op;
  }
  void check(const Experts& op) {
    const auto& [in, norm, router, routing, gate, up, down, add, out, gated] = op;
    check(norm);
    check(routing);
    for (const ExpertMatrices* matrices : {&gate, &up, &down}) check(*matrices);
  }
  static void check(const SelectiveScan& op) {
    [[maybe_unused]] const auto& [state_width, values, b, c, step, step_bias, rates, skip, gate, out] = op;
  }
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
