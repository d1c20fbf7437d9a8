// The launches of the ops that multiply by matrices.
#include <algorithm>

#include "backends/gpu/matmuls.h"

namespace quern::gpu {
namespace {

// The products of a job's heads differ only in their matrices.
OperandArgs operand_of(int heads, const std::function<const Product&(int)>& of_head, Plan& plan) {
  const Product& product = of_head(0);
  const MatrixArgs matrix = plan.matrices(heads, [&](int head) { return of_head(head).weight; });
  plan.costs.back().bytes += heads * matrix.expert_bytes;
  plan.costs.back().multiply_adds += heads * product.weight.weights();
  return {matrix, product.scale * matrix.scale, nullptr, plan.vector(product.bias), 0, args_of(product.activation)};
}

OperandArgs operand_of(const ExpertMatrices& matrices, int rows, const Experts& op, Plan& plan) {
  const MatrixArgs matrix = plan.matrices(op.router.width, [&](int expert) { return matrices.of(expert, rows); });
  plan.costs.back().expert_bytes += matrix.expert_bytes;
  plan.costs.back().multiply_adds += op.routing.chosen * matrices.of(0, rows).weights();
  const float* biases = plan.vector(matrices.biases);
  return {.matrix = matrix,
          .scale = matrix.scale,
          .expert_scales = plan.vector(matrices.scales),
          .bias = biases != nullptr ? biases + matrices.first_row : nullptr,
          .bias_stride = static_cast<int>(matrices.weights.shape[1]),
          .activation = args_of(matrices.activation)};
}

Source source_of(Value in, const std::optional<Norm>& norm, const Plan& plan) {
  return {plan.rows_of(in), in.width, plan.norm(norm)};
}

// Projections that one job can do: plain ones of one shape, whose results are evenly spaced, and which read either the
// same inputs or consecutive ones. Latent attention has one for each head.
struct HeadGroup {
  std::vector<const Projection*> heads;

  int input_stride() const { return heads.size() > 1 ? heads[1]->first_input - heads[0]->first_input : 0; }
  int output_stride() const { return heads.size() > 1 ? heads[1]->out.offset - heads[0]->out.offset : 0; }

  bool is_continued_by(const Projection& next) const {
    const Projection& last = *heads.back();
    const auto is_plain = [](const Projection& one) {
      return !one.up && !one.add && !one.product.bias && one.product.activation.kind == Activation::kNone;
    };
    const Tensor& matrix = next.product.weight;
    const int input_step = next.first_input - last.first_input;
    const int output_step = next.out.offset - last.out.offset;
    return is_plain(last) && is_plain(next) && matrix.type == last.product.weight.type &&
           matrix.shape == last.product.weight.shape && next.product.scale == last.product.scale &&
           next.out.buffer == last.out.buffer &&
           (heads.size() > 1 ? input_step == input_stride() && output_step == output_stride()
                             : input_step == 0 || input_step == matrix.columns());
  }
};

std::vector<HeadGroup> head_groups(const Linear& op) {
  // Projections that fit one launch are better left apart, since only then can blocks share out their columns.
  const bool many = op.projections.size() > kMaxJobs;
  std::vector<HeadGroup> groups;
  for (const Projection& projection : op.projections) {
    const auto found =
        std::ranges::find_if(groups, [&](const HeadGroup& group) { return many && group.is_continued_by(projection); });
    (found != groups.end() ? *found : groups.emplace_back()).heads.push_back(&projection);
  }
  return groups;
}

}  // namespace

Stage stage_of(const Linear& op, int max_rows, Plan& plan) {
  Matmuls::Setting setting = {source_of(op.in, op.norm, plan)};
  std::vector<JobArgs> jobs;
  for (const HeadGroup& group : head_groups(op)) {
    const Projection& projection = *group.heads[0];
    const int heads = std::ssize(group.heads);
    if (projection.up && projection.add) fail("the GPU has no linear op that adds a gated product to its output");
    setting.in_place |= projection.out.buffer == op.in.buffer;
    const Rows out = plan.rows_of(projection.out);
    JobArgs& job =
        jobs.emplace_back(JobArgs{.operands = {operand_of(
                                      heads, [&](int head) -> auto& { return group.heads[head]->product; }, plan)},
                                  .operand_count = 1,
                                  .rows = projection.out.width,
                                  .heads = heads,
                                  .head_stride = group.output_stride(),
                                  .inputs = {.first_column = projection.first_input,
                                             .columns = static_cast<int>(projection.product.weight.columns()),
                                             .heads = group.input_stride() != 0 ? heads : 1},
                                  .addend = projection.add ? out : Rows{},
                                  .out = {out}});
    if (projection.up)
      job.operands[job.operand_count++] = operand_of(1, [&](int /*head*/) -> auto& { return *projection.up; }, plan);
  }
  setting.last_use = !setting.in_place && op.in.buffer != plan.program.embedding.buffer &&
                     plan.buffers.places[op.in.buffer].last_op == std::ssize(plan.stages);
  return [matmuls = Matmuls(setting, jobs, max_rows, plan)](const Bucket& bucket, Recording& recording) {
    matmuls.record(bucket, matmuls.tile_tokens(bucket.rows), recording);
  };
}

Stage stage_of(const Experts& op, int max_rows, Plan& plan) {
  const int experts = op.router.width;
  const Routing& routing = op.routing;
  const int chosen = routing.chosen;
  const int max_pairs = max_rows * chosen;
  const auto rows_for_pairs = [&](int width) {
    return Rows{plan.scratch.take<float>(int64_t{max_pairs} * width), width};
  };
  const Rows hidden = rows_for_pairs(op.hidden());
  const Rows results = rows_for_pairs(op.out.width);
  const ExpertLists lists = {plan.kept<int>(experts + 1), plan.scratch.take<int>(int64_t{experts} * max_rows),
                             plan.scratch.take<ExpertTile>(max_pairs), experts, max_rows};

  JobArgs gate_and_up = {.rows = op.hidden(), .inputs = {nullptr, 0, op.in.width}, .out = {hidden}};
  if (op.gated) gate_and_up.operands[gate_and_up.operand_count++] = operand_of(op.gate, op.hidden(), op, plan);
  gate_and_up.operands[gate_and_up.operand_count++] = operand_of(op.up, op.hidden(), op, plan);
  const Matmuls inward({.source = source_of(op.in, op.norm, plan), .lists = lists, .chosen = chosen}, {gate_and_up},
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
                     .scores = static_cast<RouteArgs::Scores>(routing.scores),
                     .chooses_by_logits = routing.chooses_by_logits,
                     .renormalize = routing.renormalize,
                     .least_total = routing.least_total,
                     .chosen = chosen,
                     .groups = routing.groups,
                     .chosen_groups = routing.chosen_groups,
                     .group_best = routing.group_best,
                     .scale = routing.scale,
                     .choice_bias = plan.vector(routing.choice_bias),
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
