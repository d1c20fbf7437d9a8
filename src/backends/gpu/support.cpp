#include "backends/gpu/support.h"

#include <fmt/format.h>

#include <algorithm>
#include <variant>

#include "backends/gpu/arguments.h"

namespace quern::gpu {
namespace {

// Each struct is taken apart by a binding, so that the build stops here when one gains a field.
class Needs {
 public:
  explicit Needs(const Program& program) : program_(program) {}

  std::string missing;

  void lacks(bool needed, std::string_view feature) {
    if (needed && missing.empty()) missing = feature;
  }
  // `feature` has a place for the limit.
  void limit(int64_t size, int most, fmt::format_string<int&> feature) {
    lacks(size > most, fmt::format(feature, most));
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
    const auto& [pairing, turns_per_position, magnitude, offset, lag, axes] = rope;
    lacks(!axes.empty(), "M-RoPE, for pictures");
    lacks(lag != 0, "RoPE at a block's first position");
  }
  void check(const KvCache& cache) {
    const auto& [heads, key_width, value_width, windowed, values_in_keys, stride] = cache;
    lacks(stride != 0, "sparse attention");
    limit(std::max(key_width, value_width), kMaxHeadWidth, "attention heads of over {} features");
  }
  void check(const Product& product) {
    const auto& [weight, scale, bias, activation, rotation, adapters] = product;
    check(rotation);
    lacks(!adapters.empty(), "LoRA adapters");
  }
  void check(const Projection& projection) {
    const auto& [product, up, first_input, add, out] = projection;
    check(product);
    check(up);
  }
  void check(const HeadTransform& steps) {
    const auto& [norm, rope, rope_first] = steps;
    if (rope) check(program_.ropes[*rope]);
    check(norm);
  }
  void check(const Routing& routing) {
    const auto& [scores, choice_bias, chosen, renormalize, scale, groups, chosen_groups, group_best, chooses_by_logits,
                 weights_input, table, least_total] = routing;
    limit(routing.has_groups() ? groups : 0, kMaxExpertGroups, "experts in over {} groups");
    lacks(weights_input, "weighting the inputs of experts");
    lacks(table.has_value(), "choosing experts from a table");
  }
  void check(const ExpertMatrices& matrices) {
    const auto& [weights, first_row, scales, activation, biases, rotation] = matrices;
    check(rotation);
  }

  void check(const Embed& op) {
    const auto& [table, first_column, scale, positions, out, rotation, types, adapters] = op;
    check(rotation);
    lacks(program_.is_encoder(), "encoders");
    lacks(!adapters.empty(), "LoRA adapters");
  }
  void check(const Linear& op) {
    const auto& [in, norm, projections] = op;
    check(norm);
    check(projections);
  }
  void check(const Elementwise& op) {
    const auto& [in, norm, norm_width, gate, gate_activation, plus, scale, out, bounds] = op;
    lacks(bounds.has_value(), "clamping");
    check(norm);
  }
  void check(const Blend& op) {
    const auto& [candidates, norm, out, averages_normed] = op;
    limit(std::ssize(candidates), kMaxCandidates, "blending over {} residuals");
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
                 continues, log_totals, selection, distance_bias, result_rope, sees_whole_tiles] = op;
    lacks(sees_whole_tiles, "attention in both directions, for pictures");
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
    limit(taps, kMaxTaps, "a convolution of over {} taps");
    lacks(dilation != 1, "a dilated convolution");
    lacks(token_weights.has_value(), "a convolution whose weights depend on the token");
  }
  void check(const DeltaRule& op) {
    const auto& [head_width, queries, keys, values, beta, gate, gate_bias, rates, floor, out, grouped_heads] = op;
    limit(head_width, kMaxStateRows, "delta-rule heads of over {} features");
  }
  void check(const Experts& op) {
    const auto& [in, norm, router, routing, gate, up, down, add, out, gated] = op;
    check(norm);
    check(routing);
    limit(router.width, kMaxExperts, "over {} experts");
    for (const ExpertMatrices* matrices : {&gate, &up, &down}) check(*matrices);
  }
  void check(const SelectiveScan& op) {
    const auto& [state_width, values, b, c, step, step_bias, rates, skip, gate, out] = op;
    limit(state_width, kMaxStateRows, "a selective scan with states of over {} features");
  }
  void check(const Splice& /*op*/) {}
  void check(const EmbedNgrams& /*op*/) { lacks(true, "n-gram embeddings"); }
  void check(const MixStreams& /*op*/) { lacks(true, "hyper-connections"); }
  void check(const Similarity& /*op*/) { lacks(true, "the gates of n-gram embeddings"); }
  void check(const PoolBlocks& /*op*/) { lacks(true, "pooling blocks of positions"); }
  void check(const Indexer& /*op*/) { lacks(true, "sparse attention"); }

 private:
  const Program& program_;
};

}  // namespace

std::vector<std::string> missing_by_op(const Program& program, const Capacity& capacity) {
  std::vector<std::string> missing;
  std::vector<std::string> of_cache(program.caches.size());
  for (const Op& op : program.ops) {
    Needs needs(program);
    const int* cache = traits_of(op).state.cache;
    if (cache != nullptr) {
      needs.check(program.caches[*cache]);
      needs.lacks(capacity.key_type == WeightType::kQ4_0 || capacity.value_type == WeightType::kQ4_0,
                  "keys or values in Q4_0");
    }
    std::visit([&needs](const auto& known) { needs.check(known); }, op);
    if (cache != nullptr && of_cache[*cache].empty()) of_cache[*cache] = needs.missing;
    missing.push_back(needs.missing);
  }
  for (size_t op = 0; op < missing.size(); ++op) {
    const int* cache = traits_of(program.ops[op]).state.cache;
    if (cache != nullptr && missing[op].empty()) missing[op] = of_cache[*cache];
  }
  return missing;
}

std::set<std::string> missing_features(const Program& program, const Capacity& capacity) {
  const std::vector<std::string> missing = missing_by_op(program, capacity);
  std::set<std::string> features(missing.begin(), missing.end());
  features.erase("");
  return features;
}

bool is_dense(const Op& op) { return std::holds_alternative<Linear>(op) || std::holds_alternative<Embed>(op); }

bool lacks_dense_ops(const Program& program) {
  const std::vector<std::string> missing = missing_by_op(program, {});
  for (size_t op = 0; op < missing.size(); ++op) {
    if (!missing[op].empty() && is_dense(program.ops[op])) return true;
  }
  return false;
}

}  // namespace quern::gpu
