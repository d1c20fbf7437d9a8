#include "backends/gpu/plan.h"

#include <cstring>

#include "backends/gpu/packing.h"

namespace quern::gpu {

static_assert(kPagePositions == kPageTokens);

Plan::Plan(const Program& loaded, const Capacity& limits, int warp_lanes, const Site* site)
    : program(loaded),
      capacity(limits),
      warps(kBlockThreads / warp_lanes),
      first_stateless(first_stateless_op(program)),
      buffers(program, capacity),
      site_(site) {
  uint8_t* scratch_base = nullptr;
  if (site != nullptr) {
    const auto [weight_bytes, buffer_bytes, scratch_bytes] = site->areas;
    memory_ = Memory(site->device, weight_bytes + buffer_bytes + scratch_bytes, false, "the weights and buffers");
    weights_ = Arena(memory_.at());
    buffers_ = Arena(memory_.at(weight_bytes));
    scratch_base = memory_.at(weight_bytes + buffer_bytes);
    site->device.clear(memory_.at(weight_bytes), buffer_bytes);
  }
  values_ = kept<float>(buffers.floats);
  experts_read = kept<int>(std::ssize(program.ops));
  preparations = kept<Preparation>(2 * std::ssize(program.ops));  // an experts op takes two
  for (const NamedVector& named : program.vectors) vectors_.push_back(upload(named.values));
  for (const Rope& rope : program.ropes) ropes_.push_back(upload(rope.turns_per_position));
  plan_host_rows();
  plan_caches();
  for (const Op& op : program.ops) {
    scratch = Arena(scratch_base);
    costs.emplace_back();
    stages.push_back(make_stage(op, *this));
    scratch_bytes_ = std::max(scratch_bytes_, scratch.bytes());
  }
  if (site != nullptr) wait_for(site->device);
}

template <class T>
const T* Plan::upload(const std::vector<T>& values) {
  T* place = weights_.take<T>(std::ssize(values));
  if (site_ != nullptr && !values.empty()) site_->device.copy(place, values.data(), values.size() * sizeof(T));
  return place;
}

void Plan::plan_host_rows() {
  int width = 0;
  const auto add = [&width](Value value) { return std::exchange(width, width + value.width); };
  for (size_t op = 0; op < program.ops.size(); ++op) {
    if (const auto* embed = std::get_if<Embed>(&program.ops[op])) host.embed_columns[op] = add(embed->out);
  }
  if (program.input) host.input_column = add(*program.input);
  if (program.draft_block) host.draft_column = add(program.draft_block->previous);
  host.rows = {kept<float>(int64_t{width} * capacity.step_tokens), width};
}

void Plan::plan_caches() {
  for (const KvCache& cache : program.caches) {
    const auto part = [&](int width, WeightType type) {
      if (width > kMostHeadWidth)
        fail("the GPU has no attention op for heads of {} features; the most is {}", width, kMostHeadWidth);
      const bool bytes = type == WeightType::kQ8_0;
      const int padded = round_up(width, bytes ? 32 : 8);
      const int stride = bytes ? round_up(padded + padded / 16, 8) : 2 * padded;
      const Pool pool = cache.windowed ? Pool::kWindowPages : Pool::kPages;
      return CacheArgs{claim(pool, int64_t{stride} * cache.heads * kPageTokens), stride, width, padded, bytes};
    };
    caches.push_back({part(cache.key_width, capacity.key_type), part(cache.value_width, capacity.value_type)});
  }
}

Rows Plan::rows_of(std::optional<Value> value) const {
  if (!value) return {};
  const BufferPlan::Place& place = buffers.places[value->buffer];
  return {offset_or_null(values_, place.offset + value->offset), place.stride};
}

NormArgs Plan::norm(const std::optional<Norm>& norm) const {
  if (!norm) return {};
  return {true, norm->center, norm->epsilon, vector(norm->weight), vector(norm->bias)};
}

HeadArgs Plan::head(Value value, int width, const HeadSteps& steps) const {
  if (!steps.rope) return {rows_of(value), width, norm(steps.norm)};
  const Rope& rope = program.ropes[*steps.rope];
  return {rows_of(value),
          width,
          norm(steps.norm),
          ropes_[*steps.rope],
          rope.pairs(),
          rope.pairing == Rope::Pairing::kAdjacent,
          static_cast<float>(rope.magnitude)};
}

int64_t Plan::claim(Pool pool, int64_t bytes) {
  const int64_t offset = piece_bytes(pool);
  state_[static_cast<int>(pool)].take(bytes);
  return offset;
}

FactorArgs Plan::matrices(int count, const std::function<Tensor(int)>& matrix) {
  const Tensor first = matrix(0);
  const Packing packing(first.type);
  const int64_t bands = ceil_div(first.rows(), kBandRows);
  const int64_t band_bytes = packing.band_bytes(first.columns());
  uint8_t* place = weights_.take(count * bands * band_bytes);
  FactorArgs factor = {
      .weights = place, .band_bytes = band_bytes, .expert_bytes = bands * band_bytes, .layout = packing.layout};
  std::memcpy(factor.levels, packing.levels.data(), sizeof factor.levels);
  if (site_ == nullptr) return factor;

  constexpr int64_t kPartBytes = 32 << 20;
  const int64_t part_bands = std::min(ceil_div(kPartBytes, band_bytes), count * bands);
  const auto part = std::make_unique_for_overwrite<uint8_t[]>(part_bands * band_bytes);
  for (int64_t start = 0; start < count * bands; start += part_bands) {
    const int64_t some = std::min(part_bands, count * bands - start);
    site_->pool.for_each(some, [&](int64_t i, int /*thread*/) {
      packing.pack_band(matrix((start + i) / bands), (start + i) % bands, &part[i * band_bytes]);
    });
    site_->device.copy(place + start * band_bytes, part.get(), some * band_bytes);
    wait_for(site_->device);
  }
  for (int i = 0; i < count; ++i) matrix(i).release();
  return factor;
}

}  // namespace quern::gpu
