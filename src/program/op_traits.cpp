#include "program/op_traits.h"

namespace quern {
namespace {

std::vector<Value> present(std::initializer_list<std::optional<Value>> candidates) {
  std::vector<Value> all;
  for (const auto& value : candidates) {
    if (value) all.push_back(*value);
  }
  return all;
}

void add_matrices(const Product& product, OpTraits& all) {
  all.matrices.push_back(&product.weight);
  for (const LowRank& change : product.adapters) all.matrices.insert(all.matrices.end(), {&change.a, &change.b});
}

}  // namespace

OpTraits traits(const Embed& op) {
  OpTraits all = {.writes = {op.out}, .state = StateUse::none(), .tables = {&op.table}};
  if (op.positions) all.tables.push_back(&*op.positions);
  if (op.types) all.tables.push_back(&*op.types);
  for (const LowRank& change : op.adapters) all.tables.insert(all.tables.end(), {&change.a, &change.b});
  return all;
}

OpTraits traits(const Linear& op) {
  OpTraits all = {.reads = {op.in}, .state = StateUse::none()};
  for (const Projection& projection : op.projections) {
    if (projection.add) all.reads.push_back(projection.out);
    all.writes.push_back(projection.out);
    add_matrices(projection.product, all);
    if (projection.up) add_matrices(*projection.up, all);
  }
  return all;
}

OpTraits traits(const Elementwise& op) { return {present({op.in, op.gate, op.plus}), {op.out}, StateUse::none()}; }
OpTraits traits(const Blend& op) { return {op.candidates, {op.out}, StateUse::none()}; }
OpTraits traits(const StoreKv& op) { return {{op.keys, op.values}, {}, StateUse::writes_kv(op.cache)}; }

OpTraits traits(const Attention& op) {
  OpTraits all = {present({op.queries, op.token_sinks}), present({op.out, op.log_totals}),
                  StateUse::reads_kv(op.cache)};
  if (op.continues) all.reads.push_back(op.out);
  if (op.selection) all.reads.push_back(op.selection->blocks);
  if (op.distance_bias) all.reads.push_back(op.distance_bias->features);
  return all;
}

OpTraits traits(const CausalConv1d& op) {
  return {.reads = present({op.in, op.in_gate, op.out_gate, op.token_weights}),
          .writes = {op.out},
          .state = StateUse::recurrent(int64_t{op.earlier_inputs()} * op.in.width)};
}

OpTraits traits(const DeltaRule& op) {
  return {.reads = {op.queries, op.keys, op.values, op.beta, op.gate},
          .writes = {op.out},
          .state = StateUse::recurrent(int64_t{op.head_width} * op.values.width)};
}

OpTraits traits(const Experts& op) {
  OpTraits all = {.reads = present({op.in, op.router, op.add ? std::optional(op.out) : std::nullopt}),
                  .writes = {op.out},
                  .state = StateUse::none(),
                  .experts = op.router.width,
                  .expert_matrices = {{&op.gate, op.hidden()}, {&op.up, op.hidden()}, {&op.down, op.out.width}}};
  if (!op.gated) all.expert_matrices.erase(all.expert_matrices.begin());
  return all;
}

OpTraits traits(const SelectiveScan& op) {
  return {.reads = {op.values, op.b, op.c, op.step, op.gate},
          .writes = {op.out},
          .state = StateUse::recurrent(int64_t{op.state_width} * op.values.width)};
}

OpTraits traits(const EmbedNgrams& op) {
  return {.writes = {op.out}, .state = StateUse::recurrent(std::ssize(op.multipliers) - 1), .tables = {&op.table}};
}

OpTraits traits(const MixStreams& op) {
  return {present({op.in, op.weights, op.add ? std::optional(op.out) : std::nullopt}), {op.out}, StateUse::none()};
}

OpTraits traits(const Similarity& op) { return {{op.a, op.b}, {op.out}, StateUse::none()}; }

// Each feature keeps its largest gate, the total of its weights, and its weighted sum.
OpTraits traits(const PoolBlocks& op) {
  return {present({op.in, op.gates}), {op.out}, StateUse::recurrent(int64_t{3} * op.in.width)};
}

OpTraits traits(const Indexer& op) {
  return {present({op.queries, op.weights}), {op.out}, StateUse::reads_kv(op.cache)};
}

OpTraits traits(const Splice& op) { return {{op.out}, {op.out}, StateUse::none()}; }

std::vector<Value> values_of(const Op& op) {
  OpTraits all = traits_of(op);
  all.reads.insert(all.reads.end(), all.writes.begin(), all.writes.end());
  return std::move(all.reads);
}

std::vector<Tensor> matrices_of(const Op& op) {
  const OpTraits all = traits_of(op);
  std::vector<Tensor> matrices;
  matrices.reserve(all.matrices.size() + all.experts * all.expert_matrices.size());
  for (const Tensor* matrix : all.matrices) matrices.push_back(*matrix);
  for (int expert = 0; expert < all.experts; ++expert) {
    for (const auto& [stack, rows] : all.expert_matrices) matrices.push_back(stack->of(expert, rows));
  }
  return matrices;
}

std::vector<Tensor> weights_of(const Op& op) {
  std::vector<Tensor> weights = matrices_of(op);
  auto next = weights.begin();
  for (const Tensor* table : traits_of(op).tables) next = weights.insert(next, *table) + 1;
  return weights;
}

}  // namespace quern
