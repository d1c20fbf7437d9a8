// The launches of the ops on rows, and of the recurrences.
#include <type_traits>

#include "backends/gpu/plan.h"

namespace quern::gpu {
namespace {

// One launch with a block for each row, times `y`.
template <class Args>
Stage over_rows(Kernel kernel, const Args& fixed, int y = 1) {
  return [=](const Bucket& bucket, Recording& recording) {
    recording.add(kernel, {bucket.rows, y}, fixed).batch = bucket.batch;
  };
}

Stage stage_of(const Embed& op, int /*max_rows*/, Plan& plan) {
  if (!plan.is_tied(op)) {
    return copy_stage(plan.host_rows_from(plan.host.embed_columns.at(plan.stages.size())), op.out.width,
                      plan.rows_of(op.out));
  }
  return [&op, &plan](const Bucket& bucket, Recording& recording) {
    const MatrixArgs& table = plan.last_matrix;
    recording.add(Kernel::kLookup, {bucket.rows},
                  LookupArgs{bucket.batch, table, op.scale * code_scale(table), op.out.width, plan.rows_of(op.out)});
  };
}

Stage stage_of(const Elementwise& op, int /*max_rows*/, Plan& plan) {
  const int width = op.norm_width > 0 ? op.norm_width : op.in.width;
  return over_rows(Kernel::kElementwise,
                   ElementwiseArgs{.in = plan.rows_of(op.in),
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

Stage stage_of(const Blend& op, int /*max_rows*/, Plan& plan) {
  const int count = std::ssize(op.candidates);
  if (count > kMaxCandidates) fail("the GPU has no blend op for {} candidates; the most is {}", count, kMaxCandidates);
  BlendArgs args = {.count = count, .width = op.out.width, .norm = plan.norm(op.norm), .out = plan.rows_of(op.out)};
  for (int i = 0; i < count; ++i) args.candidates[i] = plan.rows_of(op.candidates[i]);
  return over_rows(Kernel::kBlend, args);
}

Stage stage_of(const CausalConv1d& op, int /*max_rows*/, Plan& plan) {
  if (op.taps > kMaxTaps) fail("the GPU has no convolution op for {} taps; the most is {}", op.taps, kMaxTaps);
  const CausalConv1dArgs fixed = {.state_offset = plan.claim(Pool::kSlots, sizeof(float) * (op.taps - 1) * op.in.width),
                                  .channels = op.in.width,
                                  .taps = op.taps,
                                  .weights = plan.vector(op.weights),
                                  .activation = args_of(op.activation),
                                  .in = plan.rows_of(op.in),
                                  .in_gate = plan.rows_of(op.in_gate),
                                  .out_gate = plan.rows_of(op.out_gate),
                                  .out = {plan.rows_of(op.out)}};
  return [fixed](const Bucket& bucket, Recording& recording) {
    // For long spans, a block has few channels and many tokens at a time.
    const int block_channels = bucket.rows > 16 * bucket.spans ? 32 : 256;
    const int pass_floats = kCausalConv1dTokens * 4 * kBlockThreads;
    CausalConv1dArgs& args =
        recording.add(Kernel::kCausalConv1d, {bucket.spans, blocks_for(fixed.channels, block_channels)}, fixed,
                      sizeof(float) * ((fixed.taps - 1) * block_channels + pass_floats));
    args.batch = bucket.batch;
    args.block_channels = block_channels;
    recording.offer({.batch = bucket.batch, .output = &args.out, .width = args.channels});
  };
}

Stage stage_of(const DeltaRule& op, int /*max_rows*/, Plan& plan) {
  const int width = op.head_width;
  if (width > kMaxDeltaWidth)
    fail("the GPU has no delta-rule op for heads of {} features; the most is {}", width, kMaxDeltaWidth);
  const int heads = op.values.width / width;
  const DeltaRuleArgs fixed = {.state_offset = plan.claim(Pool::kSlots, sizeof(float) * width * op.values.width),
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
                               .out = plan.rows_of(op.out)};
  return [=](const Bucket& bucket, Recording& recording) {
    recording.add(Kernel::kDeltaRule, {bucket.spans, heads, blocks_for(width, kDeltaColumns)}, fixed).batch =
        bucket.batch;
  };
}

template <class SomeOp, class... Ops>
concept OneOf = (std::is_same_v<SomeOp, Ops> || ...);

// `missing_feature` has refused these by name.
template <OneOf<SelectiveScan, EmbedNgrams, MixStreams, Similarity, PoolBlocks, Indexer> SomeOp>
Stage stage_of(const SomeOp& /*op*/, int /*max_rows*/, Plan& /*plan*/) {
  fail("the GPU lacks one of this model's ops");
}

}  // namespace

Stage copy_stage(Rows from, int width, Rows to) {
  return over_rows(Kernel::kElementwise, ElementwiseArgs{.in = from, .width = width, .scale = 1, .out = to});
}

Stage make_stage(const Op& op, Plan& plan) {
  const int max_rows =
      plan.stages.size() < plan.first_stateless ? plan.capacity.step_tokens : plan.capacity.step_outputs;
  return std::visit([&](const auto& known) { return stage_of(known, max_rows, plan); }, op);
}

}  // namespace quern::gpu
