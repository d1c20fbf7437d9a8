// The launches of the ops that multiply by matrices.
#include <algorithm>

#include "backends/gpu/matmuls.h"

namespace quern::gpu {
namespace {

OperandArgs operand_of(const Product& product, Plan& plan) {
  const MatrixArgs matrix = plan.matrices(1, [&](int /*index*/) { return product.weight; });
  plan.costs.back().bytes += matrix.expert_bytes;
  plan.costs.back().multiply_adds += product.weight.weights();
  return {matrix, product.scale * code_scale(matrix), nullptr, plan.vector(product.bias), args_of(product.activation)};
}

OperandArgs operand_of(const ExpertMatrices& matrices, int rows, const Experts& op, Plan& plan) {
  const MatrixArgs matrix = plan.matrices(op.router.width, [&](int expert) { return matrices.of(expert, rows); });
  plan.costs.back().expert_bytes += matrix.expert_bytes;
  plan.costs.back().multiply_adds += op.routing.chosen * matrices.of(0, rows).weights();
  return {matrix, code_scale(matrix), plan.vector(matrices.scales), nullptr, args_of(matrices.activation)};
}

Source source_of(Value in, const std::optional<Norm>& norm, const Plan& plan) {
  return {plan.rows_of(in), in.width, plan.norm(norm)};
}

}  // namespace

Stage stage_of(const Linear& op, int max_rows, Plan& plan) {
  Matmuls::Setting setting = {source_of(op.in, op.norm, plan)};
  std::vector<JobArgs> jobs;
  for (const Projection& projection : op.projections) {
    if (projection.up && projection.add) fail("the GPU has no linear op that adds a gated product to its output");
    setting.in_place |= projection.out.buffer == op.in.buffer;
    const Rows out = plan.rows_of(projection.out);
    JobArgs& job = jobs.emplace_back(
        JobArgs{.operands = {operand_of(projection.product, plan)},
                .operand_count = 1,
                .rows = projection.out.width,
                .inputs = {nullptr, projection.first_input, static_cast<int>(projection.product.weight.columns())},
                .addend = projection.add ? out : Rows{},
                .out = {out}});
    if (projection.up) job.operands[job.operand_count++] = operand_of(*projection.up, plan);
  }
  setting.last_use = !setting.in_place && op.in.buffer != plan.program.embedding.buffer &&
                     plan.buffers.places[op.in.buffer].last_op == std::ssize(plan.stages);
  return [matmuls = Matmuls(setting, jobs, max_rows, plan)](const Bucket& bucket, Recording& recording) {
    matmuls.record(bucket, matmuls.tile_tokens(bucket.rows), recording);
  };
}

Stage host_stage_of(const Experts& op, const Plan& plan) {
  const Rows shared = plan.host_expert_rows;
  const Rows out = plan.rows_of(op.out);
  const Stage send_input = copy_stage(plan.rows_of(op.in), op.in.width, shared);
  const Stage send_router =
      copy_stage(plan.rows_of(op.router), op.router.width, Plan::columns_from(shared, op.in.width));
  const ElementwiseArgs receive = {
      .in = shared, .width = op.out.width, .plus = op.add ? out : Rows{}, .scale = 1, .out = out};
  return [=](const Bucket& bucket, Recording& recording) {
    send_input(bucket, recording);
    send_router(bucket, recording);
    recording.pause();
    recording.add(Kernel::kElementwise, {bucket.rows}, receive).batch = bucket.batch;
  };
}

Stage stage_of(const Experts& op, int max_rows, Plan& plan) {
  const int experts = op.router.width;
  if (experts > kMaxExperts) fail("the GPU has no experts op for {} experts; the most is {}", experts, kMaxExperts);
  const int chosen = op.routing.chosen;
  const int max_pairs = max_rows * chosen;
  const auto rows_for_pairs = [&](int width) {
    return Rows{plan.scratch.take<float>(int64_t{max_pairs} * width), width};
  };
  const Rows hidden = rows_for_pairs(op.hidden());
  const Rows results = rows_for_pairs(op.out.width);
  const ExpertLists lists = {plan.kept<int>(experts + 1), plan.scratch.take<int>(int64_t{experts} * max_rows),
                             plan.scratch.take<ExpertTile>(max_pairs), experts, max_rows};

  const Matmuls inward(
      {.source = source_of(op.in, op.norm, plan), .lists = lists, .chosen = chosen},
      {{.operands = {operand_of(op.gate, op.hidden(), op, plan), operand_of(op.up, op.hidden(), op, plan)},
        .operand_count = 2,
        .rows = op.hidden(),
        .inputs = {nullptr, 0, op.in.width},
        .out = {hidden}}},
      max_rows, plan);
  const Matmuls outward(
      {.source = {hidden, op.hidden()}, .rows_per_token = chosen, .last_use = true, .lists = lists, .chosen = chosen},
      {{.operands = {operand_of(op.down, op.out.width, op, plan)},
        .operand_count = 1,
        .rows = op.out.width,
        .inputs = {nullptr, 0, op.hidden()},
        .out = {results}}},
      max_rows, plan);

  RouteArgs route = {.lists = lists,
                     .router = plan.rows_of(op.router),
                     .sigmoid = op.routing.scores == Routing::kSigmoid,
                     .renormalize = op.routing.renormalize,
                     .chosen = chosen,
                     .scale = op.routing.scale,
                     .choice_bias = plan.vector(op.routing.choice_bias),
                     .weights = plan.scratch.take<float>(max_pairs),
                     .experts_read = plan.experts_read != nullptr ? plan.experts_read + plan.stages.size() : nullptr};
  MixArgs mix = {.lists = lists,
                 .chosen = chosen,
                 .width = op.out.width,
                 .weights = route.weights,
                 .products = results,
                 .add = op.add,
                 .out = plan.rows_of(op.out)};
  return [=, warps = plan.warps](const Bucket& bucket, Recording& recording) mutable {
    route.batch = mix.batch = bucket.batch;
    // Where one needs the tiled kernel for want of shared memory, both take it.
    const int wishes[] = {inward.tile_tokens(bucket.rows), outward.tile_tokens(bucket.rows)};
    const auto [least, most] = std::ranges::minmax(wishes);
    route.tile_tokens = least <= kMatvecTokens ? most : least;
    recording.add(Kernel::kRoute, {blocks_for(bucket.rows, warps)}, route);
    inward.record(bucket, route.tile_tokens, recording);
    outward.record(bucket, route.tile_tokens, recording);
    recording.add(Kernel::kMix, {bucket.rows, blocks_for(mix.width)}, mix);
  };
}

}  // namespace quern::gpu
