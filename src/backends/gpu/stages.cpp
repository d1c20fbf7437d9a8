// The launches of the ops that have no matrices.
#include "backends/gpu/plan.h"

namespace quern::gpu {
namespace {

// One launch with a block for each row, times `y` and `z`.
template <class Args>
Stage over_rows(Kernel kernel, const Args& fixed, int y = 1, int z = 1) {
  return [=](const Bucket& bucket, const Launch& launch) {
    Args args = fixed;
    args.batch = bucket.batch;
    launch(kernel, {bucket.rows, y, z}, &args);
  };
}

template <class Args>
Stage over_spans(Kernel kernel, const Args& fixed, int y, int z = 1) {
  return [=](const Bucket& bucket, const Launch& launch) {
    Args args = fixed;
    args.spans = bucket.spans;
    launch(kernel, {bucket.most_spans, y, z}, &args);
  };
}

Stage stage_of(const Embed& op, int /*most_rows*/, Plan& plan) {
  return copy_stage(plan.host_rows_from(plan.host.embed_columns.at(plan.stages.size())), op.out.width,
                    plan.rows_of(op.out));
}

Stage stage_of(const Combine& op, int /*most_rows*/, Plan& plan) {
  const int width = op.norm_width > 0 ? op.norm_width : op.in.width;
  return over_rows(Kernel::kCombine,
                   CombineArgs{.in = plan.rows_of(op.in),
                               .width = width,
                               .norm = plan.norm(op.norm),
                               .gate = plan.rows_of(op.gate),
                               .one_gate = op.gate && op.gate->width == 1,
                               .gate_activation = args_of(op.gate_activation),
                               .plus = plan.rows_of(op.plus),
                               .scale = op.scale,
                               .out = plan.rows_of(op.out)},
                   op.in.width / width);
}

Stage stage_of(const Blend& op, int /*most_rows*/, Plan& plan) {
  const int count = std::ssize(op.candidates);
  if (count > kMostCandidates)
    fail("the GPU has no blend op for {} candidates; the most is {}", count, kMostCandidates);
  BlendArgs args = {.count = count, .width = op.out.width, .norm = plan.norm(op.norm), .out = plan.rows_of(op.out)};
  for (int i = 0; i < count; ++i) args.candidates[i] = plan.rows_of(op.candidates[i]);
  return over_rows(Kernel::kBlend, args);
}

Stage stage_of(const StoreKv& op, int /*most_rows*/, Plan& plan) {
  const KvCache& cache = plan.program.caches[op.cache];
  return over_rows(Kernel::kStoreKv,
                   StoreKvArgs{.table = cache.windowed ? 1 : 0,
                               .heads = cache.heads,
                               .given = {plan.head(op.keys, cache.key_width, op.key_steps),
                                         plan.head(op.values, cache.value_width, op.value_steps)},
                               .cache = {plan.caches[op.cache][0], plan.caches[op.cache][1]}},
                   blocks_for(2 * cache.heads, plan.warps));
}

Stage stage_of(const Attention& op, int most_rows, Plan& plan) {
  const KvCache& cache = plan.program.caches[op.cache];
  const int heads = op.queries.width / cache.key_width;
  const int64_t all_heads = int64_t{most_rows} * heads;
  const int seen = cache.windowed ? std::min(plan.program.window, plan.capacity.context) : plan.capacity.context;
  return over_rows(
      Kernel::kAttention,
      AttentionArgs{.table = cache.windowed ? 1 : 0,
                    .window = cache.windowed ? plan.program.window : 0,
                    .group = heads / cache.heads,
                    .queries = plan.head(op.queries, cache.key_width, op.query_steps),
                    .scale = op.scale,
                    .keys = plan.caches[op.cache][0],
                    .values = plan.caches[op.cache][1],
                    .partial = plan.scratch.take<float>(all_heads * kAttentionSplits * (2 + cache.value_width)),
                    .heads = heads,
                    .arrivals = plan.kept<int>(all_heads),
                    .out = plan.rows_of(op.out)},
      cache.heads * blocks_for(heads / cache.heads, kHeadsTogether), std::min(blocks_for(seen), kAttentionSplits));
}

Stage stage_of(const Convolve& op, int /*most_rows*/, Plan& plan) {
  if (op.taps > kMostTaps) fail("the GPU has no convolution op for {} taps; the most is {}", op.taps, kMostTaps);
  return over_spans(Kernel::kConvolve,
                    ConvolveArgs{.state_offset = plan.claim(Pool::kSlots, sizeof(float) * (op.taps - 1) * op.in.width),
                                 .channels = op.in.width,
                                 .taps = op.taps,
                                 .weights = plan.vector(op.weights),
                                 .activation = args_of(op.activation),
                                 .in = plan.rows_of(op.in),
                                 .in_gate = plan.rows_of(op.in_gate),
                                 .out_gate = plan.rows_of(op.out_gate),
                                 .out = plan.rows_of(op.out)},
                    blocks_for(op.in.width));
}

Stage stage_of(const DeltaRule& op, int /*most_rows*/, Plan& plan) {
  const int width = op.head_width;
  if (width > kMostDeltaWidth)
    fail("the GPU has no delta-rule op for heads of {} features; the most is {}", width, kMostDeltaWidth);
  const int heads = op.values.width / width;
  return over_spans(Kernel::kDeltaRule,
                    DeltaRuleArgs{.state_offset = plan.claim(Pool::kSlots, sizeof(float) * width * op.values.width),
                                  .width = width,
                                  .key_heads = op.keys.width / width,
                                  .gate_per_feature = op.gate.width != heads,
                                  .has_floor = op.floor.has_value(),
                                  .floor = op.floor.value_or(0),
                                  .gate_bias = plan.vector(op.gate_bias),
                                  .rates = plan.vector(op.rates),
                                  .queries = plan.rows_of(op.queries),
                                  .keys = plan.rows_of(op.keys),
                                  .values = plan.rows_of(op.values),
                                  .beta = plan.rows_of(op.beta),
                                  .gate = plan.rows_of(op.gate),
                                  .out = plan.rows_of(op.out)},
                    heads, blocks_for(width, kDeltaColumns));
}

Stage stage_of(const Linear& op, int most_rows, Plan& plan) { return make_product_stage(op, most_rows, plan); }
Stage stage_of(const Experts& op, int most_rows, Plan& plan) { return make_product_stage(op, most_rows, plan); }

}  // namespace

Stage copy_stage(Rows from, int width, Rows to) {
  return over_rows(Kernel::kCombine, CombineArgs{.in = from, .width = width, .scale = 1, .out = to});
}

Stage make_stage(const Op& op, Plan& plan) {
  const int most_rows =
      plan.stages.size() < plan.first_stateless ? plan.capacity.step_tokens : plan.capacity.step_outputs;
  return std::visit([&](const auto& known) { return stage_of(known, most_rows, plan); }, op);
}

}  // namespace quern::gpu
