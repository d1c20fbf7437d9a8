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
                  LookupArgs{bucket.batch, table, op.scale * table.scale, op.out.width, plan.rows_of(op.out)});
  };
}

Stage stage_of(const Splice& op, int /*max_rows*/, Plan& plan) {
  const int column = plan.host.splice_columns.at(plan.stages.size());
  return over_rows(Kernel::kElementwise, ElementwiseArgs{.in = plan.rows_of(op.out),
                                                         .width = op.out.width,
                                                         .gate = plan.host_rows_from(column + op.out.width),
                                                         .gate_run = op.out.width,
                                                         .plus = plan.host_rows_from(column),
                                                         .scale = 1,
                                                         .out = plan.rows_of(op.out)});
}

Stage stage_of(const Elementwise& op, int /*max_rows*/, Plan& plan) {
  const int width = op.norm_width > 0 ? op.norm_width : op.in.width;
  return over_rows(Kernel::kElementwise,
                   ElementwiseArgs{.in = plan.rows_of(op.in),
                                   .width = width,
                                   .norm = plan.norm(op.norm),
                                   .gate = plan.rows_of(op.gate),
                                   .gate_run = op.gate ? op.in.width / op.gate->width : 1,
                                   .gate_activation = args_of(op.gate_activation),
                                   .plus = plan.rows_of(op.plus),
                                   .scale = op.scale,
                                   .out = plan.rows_of(op.out)},
                   op.in.width / width);
}

Stage stage_of(const Blend& op, int /*max_rows*/, Plan& plan) {
  const int count = std::ssize(op.candidates);
  BlendArgs args = {.count = count, .width = op.out.width, .norm = plan.norm(op.norm), .out = plan.rows_of(op.out)};
  for (int i = 0; i < count; ++i) args.candidates[i] = plan.rows_of(op.candidates[i]);
  return over_rows(Kernel::kBlend, args);
}

Stage stage_of(const CausalConv1d& op, int /*max_rows*/, Plan& plan) {
  const CausalConv1dArgs fixed = {.state_offset = plan.claim(Pool::kSlots, sizeof(float) * (op.taps - 1) * op.in.width),
                                  .channels = op.in.width,
                                  .taps = op.taps,
                                  .weights = plan.vector(op.weights),
                                  .bias = plan.vector(op.bias),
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

// `fixed` has all but its `state`.
template <class Args>
Stage recurrence_stage(Kernel kernel, Args fixed, int rows, int heads, Value out, Plan& plan) {
  const int columns = out.width / heads;
  fixed.state = {nullptr, plan.claim(Pool::kSlots, sizeof(float) * rows * out.width), rows, columns, plan.rows_of(out)};
  return [=](const Bucket& bucket, Recording& recording) {
    recording.add(kernel, {bucket.spans, heads, blocks_for(columns, kStateColumns)}, fixed).state.batch = bucket.batch;
  };
}

Stage stage_of(const DeltaRule& op, int /*max_rows*/, Plan& plan) {
  const int width = op.head_width;
  const int heads = op.values.width / width;
  const DeltaRuleArgs args = {.key_heads = op.keys.width / width,
                              .group = op.grouped_heads ? op.values.width / op.keys.width : 1,
                              .gate_per_feature = op.gate.width != heads,
                              .has_floor = op.floor.has_value(),
                              .floor = op.floor.value_or(0),
                              .gate_bias = plan.vector(op.gate_bias),
                              .rates = plan.vector(op.rates),
                              .queries = plan.rows_of(op.queries),
                              .keys = plan.rows_of(op.keys),
                              .values = plan.rows_of(op.values),
                              .beta = plan.rows_of(op.beta),
                              .gate = plan.rows_of(op.gate)};
  return recurrence_stage(Kernel::kDeltaRule, args, width, heads, op.out, plan);
}

Stage stage_of(const SelectiveScan& op, int /*max_rows*/, Plan& plan) {
  const int heads = op.step.width;
  const SelectiveScanArgs args = {.group = heads / (op.b.width / op.state_width),
                                  .step_bias = plan.vector(op.step_bias),
                                  .rates = plan.vector(op.rates),
                                  .skip = plan.vector(op.skip),
                                  .values = plan.rows_of(op.values),
                                  .b = plan.rows_of(op.b),
                                  .c = plan.rows_of(op.c),
                                  .step = plan.rows_of(op.step),
                                  .gate = plan.rows_of(op.gate)};
  return recurrence_stage(Kernel::kSelectiveScan, args, op.state_width, heads, op.out, plan);
}

template <class SomeOp, class... Ops>
concept OneOf = (std::is_same_v<SomeOp, Ops> || ...);

// These are always left to the host.
template <OneOf<EmbedNgrams, MixStreams, Similarity, PoolBlocks, Indexer> SomeOp>
Stage stage_of(const SomeOp& /*op*/, int /*max_rows*/, Plan& /*plan*/) {
  fail("the GPU lacks one of this model's ops");
}

}  // namespace

Stage copy_stage(Rows from, int width, Rows to) {
  return over_rows(Kernel::kElementwise, ElementwiseArgs{.in = from, .width = width, .scale = 1, .out = to});
}

Stage host_stage_of(const Op& op, const Plan& plan) {
  const Exchange exchange(op);
  const auto copies = [&plan](const std::vector<Value>& values, bool to_host) {
    std::vector<Stage> stages;
    Rows shared = plan.exchanged_rows;
    for (const Value value : values) {
      const Rows own = plan.rows_of(value);
      stages.push_back(to_host ? copy_stage(own, value.width, shared) : copy_stage(shared, value.width, own));
      shared = Plan::columns_from(shared, value.width);
    }
    return stages;
  };
  return [sends = copies(exchange.reads, true), receives = copies(exchange.writes, false)](const Bucket& bucket,
                                                                                           Recording& recording) {
    for (const Stage& send : sends) send(bucket, recording);
    recording.pause();
    for (const Stage& receive : receives) receive(bucket, recording);
  };
}

Stage make_stage(const Op& op, Plan& plan) {
  const int max_rows =
      plan.stages.size() < plan.first_stateless ? plan.capacity.step_tokens : plan.capacity.step_outputs;
  return std::visit([&](const auto& known) { return stage_of(known, max_rows, plan); }, op);
}

}  // namespace quern::gpu
