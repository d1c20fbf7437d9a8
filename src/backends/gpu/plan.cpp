#include "backends/gpu/plan.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/gpu/packing.h"

namespace quern::gpu {

namespace {

static_assert(kPagePositions == kPageTokens);

// Keeps the rows aligned.
constexpr int kFactorFloats = 4;

// In units of 2^-64, so that whole turns overflow away. Not every GPU has doubles.
std::vector<uint64_t> fixed_turns(const Rope& rope) {
  std::vector<uint64_t> fixed(rope.pairs());
  std::ranges::transform(rope.turns_per_position, fixed.begin(), [](double turns) {
    return 4 * static_cast<uint64_t>(std::llround(std::ldexp(std::remainder(turns, 1.0), 62)));
  });
  return fixed;
}

}  // namespace

Plan::Plan(const Program& loaded, const Capacity& limits, const DeviceInfo& info, const HostOptions& options,
           const Site* site)
    : program(loaded),
      capacity(limits),
      device(info),
      warps(kBlockThreads / info.warp_lanes),
      first_stateless(first_stateless_op(program)),
      passes(program),
      buffers(program, capacity),
      on_host(ops_on_host(program, capacity, options)),
      site_(site) {
  uint8_t* scratch_base = nullptr;
  if (site != nullptr) {
    memory_ = Memory(site->device, site->areas.buffers + site->areas.scratch, false, "the buffers");
    buffers_ = Arena(memory_.at());
    scratch_base = memory_.at(site->areas.buffers);
    site->device.clear(memory_.at(), site->areas.buffers);
    const int width = host_row_width(program, on_host);
    exchanged_memory = Memory(site->device, sizeof(float) * width * capacity.step_tokens, true, "the ops on the CPU");
    exchanged_rows = {exchanged_memory.for_kernels<float>(), width};
  }
  values_ = kept<float>(buffers.floats);
  experts_read = kept<int>(std::ssize(program.ops));
  for (const NamedVector& named : program.vectors) vectors_.push_back(upload(named.values));
  for (const Rope& rope : program.ropes) ropes_.push_back(upload(fixed_turns(rope)));
  plan_host_rows();
  plan_caches();
  for (const Op& op : program.ops) {
    scratch = Arena(site != nullptr ? scratch_base + stages.size() % 2 * (site->areas.scratch / 2) : nullptr);
    costs.emplace_back();
    stages.push_back(on_host[stages.size()] ? host_stage_of(op, *this) : make_stage(op, *this));
    scratch_bytes_ = std::max(scratch_bytes_, 2 * scratch.bytes());
  }
  if (site != nullptr) wait_for(site->device);
}

Areas Plan::areas() const {
  Areas areas = {{}, buffers_.bytes(), scratch_bytes_};
  std::ranges::transform(weights_, std::back_inserter(areas.weights), &Arena::bytes);
  return areas;
}

uint8_t* Plan::take_weights(int64_t bytes) {
  const int64_t needed = round_up(bytes, kAlignment);
  if (needed > device.max_allocation)
    fail("a tensor takes {} MiB, and {} can allocate only {} MiB at once", bytes >> 20, device.name,
         device.max_allocation >> 20);
  if (weights_.empty() || needed > device.max_allocation - weights_.back().bytes()) {
    if (site_ != nullptr)
      weight_memory_.emplace_back(site_->device, site_->areas.weights[weights_.size()], false, "the weights");
    weights_.emplace_back(site_ != nullptr ? weight_memory_.back().at() : nullptr);
  }
  return weights_.back().take(bytes);
}

template <class T>
const T* Plan::upload(const std::vector<T>& values) {
  const int64_t bytes = values.size() * sizeof(T);
  uint8_t* place = take_weights(bytes);
  if (site_ != nullptr && bytes > 0) {
    site_->device.copy(place, values.data(), bytes, Direction::kToDevice);
    wait_for(site_->device);
  }
  return reinterpret_cast<const T*>(place);
}

void Plan::plan_host_rows() {
  int width = 0;
  const auto add = [&width](Value value) { return std::exchange(width, width + value.width); };
  for (size_t op = 0; op < program.ops.size(); ++op) {
    const auto* embed = std::get_if<Embed>(&program.ops[op]);
    if (embed != nullptr && !is_tied(*embed)) host.embed_columns[op] = add(embed->out);
    if (const auto* splice = std::get_if<Splice>(&program.ops[op]))
      host.splice_columns[op] = add({.width = splice->out.width + kFactorFloats});
  }
  if (program.input) host.input_column = add(*program.input);
  if (const auto previous = passes[Passes::kDraft].previous) host.draft_column = add(*previous);
  host.rows = {kept<float>(int64_t{width} * capacity.step_tokens), width};
}

void Plan::plan_caches() {
  caches.resize(program.caches.size());
  std::set<int> on_device;
  for (size_t op = 0; op < program.ops.size(); ++op) {
    if (const int* id = traits_of(program.ops[op]).state.cache; id != nullptr && !on_host[op]) on_device.insert(*id);
  }
  for (const int id : on_device) {
    const KvCache& cache = program.caches[id];
    const auto part = [&](int width, WeightType type) {
      const bool bytes = type == WeightType::kQ8_0;
      const int blocks = ceil_div(width, 32);
      const int head_bytes = blocks * kPageTokens * (bytes ? 32 + 2 : 2 * 32);
      const Pool pool = cache.windowed ? Pool::kWindowPages : Pool::kPages;
      return CacheArgs{
          claim(pool, int64_t{head_bytes} * cache.heads), head_bytes, width, blocks, bytes, cache.values_in_keys};
    };
    const CacheArgs keys = part(cache.key_width, capacity.key_type);
    const CacheArgs in_keys = {.width = cache.value_width, .blocks = blocks_for(cache.value_width, 32)};
    caches[id] = {keys, cache.values_in_keys ? in_keys : part(cache.value_width, capacity.value_type)};
  }
}

Rows Plan::rows_of(std::optional<Value> value) const {
  if (!value) return {};
  const BufferPlan::Place& place = buffers.places[value->buffer];
  return {offset_or_null(values_, place.offset + value->offset), place.stride};
}

NormArgs Plan::norm(const std::optional<Norm>& norm) const {
  if (!norm) return {};
  return {true, norm->center, norm->epsilon, vector(norm->weight), vector(norm->bias), norm->per_run};
}

HeadArgs Plan::head(Value value, int width, const HeadTransform& steps) const {
  if (!steps.rope) return {rows_of(value), width, norm(steps.norm)};
  const Rope& rope = program.ropes[*steps.rope];
  return {rows_of(value),
          width,
          norm(steps.norm),
          ropes_[*steps.rope],
          rope.pairs(),
          rope.offset,
          rope.pairing == Rope::Pairing::kAdjacent,
          steps.rope_first,
          static_cast<float>(rope.magnitude)};
}

bool Plan::is_tied(const Embed& op) const {
  const auto* head = std::get_if<Linear>(&program.ops.back());
  if (head == nullptr || op.positions || op.first_column != 0) return false;
  const Tensor& matrix = head->projections.back().product.weight;
  return matrix.data == op.table.data && matrix.shape == op.table.shape && !head->projections.back().up;
}

// Enough for all the pages once, and for a few rows more at the longest context, as when a draft is checked.
int Plan::max_splits() const {
  constexpr int kLongRows = 4;
  return capacity.step_tokens + capacity.pages / kSplitPages +
         kLongRows * blocks_for(capacity.context, kSplitPositions);
}

int64_t Plan::claim(Pool pool, int64_t bytes) {
  const int64_t offset = state_block_bytes(pool);
  state_[static_cast<int>(pool)].take(bytes);
  return offset;
}

MatrixArgs Plan::matrices(int count, const std::function<Tensor(int)>& matrix) {
  const Tensor first = matrix(0);
  const Packing packing(first.type, device);
  const int64_t bands = ceil_div(first.rows(), kBandRows);
  const int64_t band_bytes = packing.band_bytes(first.columns());
  if (packing.codebook != nullptr && !codebooks_.contains(first.type))
    codebooks_[first.type] = upload(packing.codebook->table);
  uint8_t* place = take_weights(count * bands * band_bytes);
  last_matrix = {place,          band_bytes,    bands * band_bytes,
                 packing.layout, packing.scale, {.codebook = codebooks_[first.type]}};
  std::memcpy(last_matrix.tables.levels, packing.levels.data(), sizeof packing.levels);
  if (site_ == nullptr) return last_matrix;

  constexpr int64_t kPartBytes = 32 << 20;
  const int64_t part_bands = std::min(ceil_div(kPartBytes, band_bytes), count * bands);
  const auto part = std::make_unique_for_overwrite<uint8_t[]>(part_bands * band_bytes);
  for (int64_t start = 0; start < count * bands; start += part_bands) {
    const int64_t some = std::min(part_bands, count * bands - start);
    site_->pool.for_each(some, [&](int64_t i, int /*thread*/) {
      packing.pack_band(matrix((start + i) / bands), (start + i) % bands, &part[i * band_bytes]);
    });
    site_->device.copy(place + start * band_bytes, part.get(), some * band_bytes, Direction::kToDevice);
    wait_for(site_->device);
  }
  for (int i = 0; i < count; ++i) matrix(i).release();
  return last_matrix;
}

}  // namespace quern::gpu
