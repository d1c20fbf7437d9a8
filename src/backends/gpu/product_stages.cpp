// The launches of the ops that multiply by matrices.
#include <algorithm>
#include <numeric>

#include "backends/gpu/plan.h"

namespace quern::gpu {
namespace {

int64_t token_bytes(const PrepareArgs& input) {
  return blocks_for(input.columns, kChunkColumns) * (input.halves ? sizeof(HalfInputs) : sizeof(ByteInputs));
}

int tile_tokens(const Bucket& bucket) { return bucket.rows <= kNarrowTokens ? kNarrowTokens : kWideTokens; }

// Products of parts of one value.
class Products {
 public:
  // `source` says all of the value, and `most_rows` counts its rows.
  Products(const PrepareArgs& source, int most_rows, Plan& plan)
      : source_(source), most_rows_(most_rows), warps_(plan.warps), preparation_(plan.take_preparation()) {}

  void add(JobArgs job, int first_column, int columns, Plan& plan) {
    for (FactorArgs& factor : std::span(job.factors, job.factor_count))
      factor.inputs = input_for(first_column, columns, kLayouts[factor.layout].floats, plan);
    job.chunks = blocks_for(columns, kChunkColumns);
    job.splits = job.chunks >= warps_ ? warps_ : std::gcd(job.chunks, warps_);
    jobs_.push_back(job);
  }

  // For products that write where they read, which would change the inputs that other blocks are preparing.
  void prepare_first() { in_place_ = true; }

  // `args` says how tokens are found.
  void launch_all(MultiplyArgs args, int tiles, const Bucket& bucket, const Launch& launch) const {
    args.batch = bucket.batch;
    const bool fused = inputs_.size() == 1;
    args.prepares_own = fused && bucket.rows == 1 && !in_place_ && token_bytes(inputs_[0]) <= kOwnInputBytes;
    args.preparation = fused && !args.prepares_own ? preparation_ : nullptr;
    for (const PrepareArgs& input : inputs_) {
      args.prepare = input;
      args.prepare.batch = bucket.batch;
      if (!fused) launch(Kernel::kPrepare, {bucket.rows * input.rows_per_token}, &args.prepare);
    }
    const bool narrow = tile_tokens(bucket) == kNarrowTokens;
    for (size_t first = 0; first < jobs_.size(); first += kMostJobs) {
      int blocks = 0;
      for (size_t i = 0; i < kMostJobs && first + i < jobs_.size(); ++i) {
        JobArgs& job = args.jobs[i] = jobs_[first + i];
        job.end_block = blocks += blocks_for(job.rows, warps_ / job.splits * kBandRows * (narrow ? 1 : kWideBands));
      }
      launch(narrow ? Kernel::kMultiplyNarrow : Kernel::kMultiplyWide, {blocks, tiles}, &args);
    }
  }

 private:
  const uint8_t* input_for(int first_column, int columns, bool halves, Plan& plan) {
    for (const PrepareArgs& input : inputs_) {
      if (input.first_column == first_column && input.columns == columns && input.halves == halves) return input.out;
    }
    PrepareArgs& input = inputs_.emplace_back(source_);
    input.first_column = first_column;
    input.columns = columns;
    input.halves = halves;
    return input.out = plan.scratch.take(most_rows_ * token_bytes(input));
  }

  PrepareArgs source_;
  int most_rows_;
  int warps_;
  Preparation* preparation_;
  bool in_place_ = false;
  std::vector<PrepareArgs> inputs_;
  std::vector<JobArgs> jobs_;
};

FactorArgs factor_of(const Product& product, Plan& plan) {
  FactorArgs factor = plan.matrices(1, [&](int /*index*/) { return product.weight; });
  factor.scale = product.scale;
  factor.bias = plan.vector(product.bias);
  factor.activation = args_of(product.activation);
  plan.costs.back().bytes += factor.expert_bytes;
  plan.costs.back().multiply_adds += product.weight.weights();
  return factor;
}

FactorArgs factor_of(const ExpertMatrices& matrices, int rows, const Experts& op, Plan& plan) {
  FactorArgs factor = plan.matrices(op.router.width, [&](int expert) { return matrices.of(expert, rows); });
  factor.scale = 1;
  factor.expert_scales = plan.vector(matrices.scales);
  factor.activation = args_of(matrices.activation);
  plan.costs.back().expert_bytes += factor.expert_bytes;
  plan.costs.back().multiply_adds += op.routing.chosen * matrices.of(0, rows).weights();
  return factor;
}

PrepareArgs source_of(Value in, const std::optional<Norm>& norm, const Plan& plan) {
  return {.rows_per_token = 1, .in = plan.rows_of(in), .width = in.width, .norm = plan.norm(norm)};
}

}  // namespace

Stage make_product_stage(const Linear& op, int most_rows, Plan& plan) {
  Products products(source_of(op.in, op.norm, plan), most_rows, plan);
  for (const Projection& projection : op.projections) {
    if (projection.up && projection.add) fail("the GPU has no linear op that adds a gated product to its output");
    if (projection.out.buffer == op.in.buffer) products.prepare_first();
    JobArgs job = {.factors = {factor_of(projection.product, plan)},
                   .factor_count = 1,
                   .rows = projection.out.width,
                   .add = projection.add,
                   .out = plan.rows_of(projection.out)};
    if (projection.up) job.factors[job.factor_count++] = factor_of(*projection.up, plan);
    products.add(job, projection.first_input, projection.product.weight.columns(), plan);
  }
  return [products](const Bucket& bucket, const Launch& launch) {
    products.launch_all({.pairs_per_input = 1}, blocks_for(bucket.rows, tile_tokens(bucket)), bucket, launch);
  };
}

Stage make_product_stage(const Experts& op, int most_rows, Plan& plan) {
  const int experts = op.router.width;
  if (experts > kMostExperts) fail("the GPU has no experts op for {} experts; the most is {}", experts, kMostExperts);
  const int chosen = op.routing.chosen;
  const int most_pairs = most_rows * chosen;
  const auto rows_for_pairs = [&](int width) {
    return Rows{plan.scratch.take<float>(int64_t{most_pairs} * width), width};
  };
  const Rows hidden = rows_for_pairs(op.hidden());
  const Rows results = rows_for_pairs(op.out.width);
  const ExpertLists lists = {plan.kept<int>(experts + 1), plan.scratch.take<int>(int64_t{experts} * most_rows),
                             plan.scratch.take<ExpertTile>(most_pairs), experts, most_rows};

  Products inward(source_of(op.in, op.norm, plan), most_rows, plan);
  inward.add({.factors = {factor_of(op.gate, op.hidden(), op, plan), factor_of(op.up, op.hidden(), op, plan)},
              .factor_count = 2,
              .rows = op.hidden(),
              .out = hidden},
             0, op.in.width, plan);
  Products outward({.rows_per_token = chosen, .in = hidden, .width = op.hidden()}, most_pairs, plan);
  outward.add({.factors = {factor_of(op.down, op.out.width, op, plan)},
               .factor_count = 1,
               .rows = op.out.width,
               .out = results},
              0, op.hidden(), plan);

  RouteArgs route = {.lists = lists,
                     .router = plan.rows_of(op.router),
                     .sigmoid = op.routing.scores == Routing::kSigmoid,
                     .renormalize = op.routing.renormalize,
                     .chosen = chosen,
                     .scale = op.routing.scale,
                     .choice_bias = plan.vector(op.routing.choice_bias),
                     .weights = plan.scratch.take<float>(most_pairs),
                     .experts_read = plan.experts_read != nullptr ? plan.experts_read + plan.stages.size() : nullptr};
  MixArgs mix = {.lists = lists,
                 .chosen = chosen,
                 .width = op.out.width,
                 .weights = route.weights,
                 .products = results,
                 .add = op.add,
                 .out = plan.rows_of(op.out)};
  return [=, warps = plan.warps](const Bucket& bucket, const Launch& launch) mutable {
    route.batch = mix.batch = bucket.batch;
    route.tile_tokens = tile_tokens(bucket);
    // Each expert may end with a tile that is not full.
    const int pairs = bucket.rows * chosen;
    const int tiles = std::min(pairs, experts + pairs / route.tile_tokens);
    launch(Kernel::kRoute, {blocks_for(bucket.rows, warps)}, &route);
    inward.launch_all({.lists = lists, .pairs_per_input = chosen}, tiles, bucket, launch);
    outward.launch_all({.lists = lists, .pairs_per_input = 1}, tiles, bucket, launch);
    launch(Kernel::kMix, {bucket.rows, blocks_for(mix.width)}, &mix);
  };
}

}  // namespace quern::gpu
