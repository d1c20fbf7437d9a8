// The launches of attention, and of storing keys and values.
#include "backends/gpu/plan.h"

namespace quern::gpu {
namespace {

// Whether op `index` is a StoreKv whose launch can also make the queries of the op after it.
bool joins_next(size_t index, const Plan& plan) {
  if (index + 1 >= plan.first_stateless) return false;
  const auto* store = std::get_if<StoreKv>(&plan.program.ops[index]);
  const auto* next = std::get_if<Attention>(&plan.program.ops[index + 1]);
  return store != nullptr && next != nullptr && store->cache == next->cache;
}

HeadsArgs heads_of(int cache, const StoreKv* store, const Plan& plan) {
  const KvCache& shape = plan.program.caches[cache];
  HeadsArgs args = {.table = shape.windowed ? 1 : 0, .cache = {plan.caches[cache][0], plan.caches[cache][1]}};
  if (store == nullptr) return args;
  args.key_heads = shape.heads;
  args.given[0] = plan.head(store->keys, shape.key_width, store->key_transform);
  if (shape.values_in_keys) return args;
  args.value_heads = shape.heads;
  args.given[1] = plan.head(store->values, shape.value_width, store->value_transform);
  return args;
}

void record_heads(const HeadsArgs& args, int warps, const Bucket& bucket, Recording& recording) {
  const Grid grid = {bucket.rows, blocks_for(args.key_heads + args.value_heads + args.queries.heads, warps)};
  recording.add(Kernel::kHeads, grid, args).batch = bucket.batch;
}

struct AttentionKernels {
  int slice;
  Kernel decode;
  Kernel prefill;
};

AttentionKernels kernels_for(const KvCache& cache) {
  if (cache.values_in_keys) return {128, Kernel::kDecodeLatent, Kernel::kPrefillLatent};
  if (cache.value_width <= 64) return {64, Kernel::kDecodeAttention64, Kernel::kPrefillAttention64};
  return {128, Kernel::kDecodeAttention128, Kernel::kPrefillAttention128};
}

}  // namespace

Stage stage_of(const StoreKv& op, int /*max_rows*/, Plan& plan) {
  if (joins_next(plan.stages.size(), plan)) return [](const Bucket&, Recording&) {};
  return [args = heads_of(op.cache, &op, plan), warps = plan.warps](const Bucket& bucket, Recording& recording) {
    record_heads(args, warps, bucket, recording);
  };
}

Stage stage_of(const Attention& op, int max_rows, Plan& plan) {
  const KvCache& cache = plan.program.caches[op.cache];
  const auto [keys, values] = plan.caches[op.cache];
  const int heads = op.queries.width / cache.key_width;
  const size_t before = plan.stages.size() - 1;
  const bool stores = !plan.stages.empty() && joins_next(before, plan);
  HeadsArgs prepare = heads_of(op.cache, stores ? &std::get<StoreKv>(plan.program.ops[before]) : nullptr, plan);
  prepare.given[2] = plan.head(op.queries, cache.key_width, op.query_transform);
  prepare.queries = {plan.scratch.take<uint16_t>(int64_t{max_rows} * heads * keys.blocks * 32), heads};
  prepare.query_scale = op.scale;
  if (const auto& scale = op.position_scale)
    prepare.position_scale = {scale->growth, scale->period, scale->offset, scale->smooth};

  const auto [slice, decode, prefill] = kernels_for(cache);
  const int slices = blocks_for(cache.value_width, slice);
  const int partial_floats = slice + kPartialExtra;
  const int group = heads / cache.heads;
  const int tiles = cache.heads * blocks_for(group, kDecodeHeads);
  const AttentionArgs fixed = {
      .table = prepare.table,
      .window = cache.windowed ? plan.program.window : 0,
      .group = group,
      .queries = prepare.queries,
      .score_cap = op.score_cap,
      .sinks = plan.vector(op.sinks),
      .keys = keys,
      .values = values,
      .partial = plan.scratch.take<float>(int64_t{plan.max_splits()} * heads * slices * partial_floats),
      .arrivals = plan.kept<int>(int64_t{max_rows} * tiles * slices),
      .out = {plan.rows_of(op.out)}};
  const int seen =
      cache.windowed ? std::min(plan.program.window + kSplitPositions, plan.capacity.context) : plan.capacity.context;

  return [=, &plan](const Bucket& bucket, Recording& recording) {
    record_heads(prepare, plan.warps, bucket, recording);
    if (bucket.has_runs) {
      // Where splits have run out, each sequence may have a short run.
      const int runs = std::min(bucket.rows, bucket.rows / kQueryRunTokens + plan.capacity.sequences);
      const Grid grid = {blocks_for(heads * kQueryRunTokens / kBandRows, plan.warps), runs, slices};
      recording.add(prefill, grid, fixed).batch = bucket.batch;
    }
    if (!bucket.has_splits) return;
    const int filling = blocks_for(2 * plan.device.multiprocessors, tiles * slices);
    const int blocks =
        std::clamp<int64_t>(filling, bucket.rows, int64_t{bucket.rows} * blocks_for(seen, kSplitPositions));
    AttentionArgs& args = recording.add(decode, {blocks, tiles, slices}, fixed,
                                        sizeof(float) * kSplitPages * std::min(group, kDecodeHeads) * partial_floats);
    args.batch = bucket.batch;
    if (!bucket.has_runs && values.width % kStepColumns == 0)
      recording.offer({.batch = bucket.batch, .output = &args.out, .width = heads * values.width});
  };
}

}  // namespace quern::gpu
