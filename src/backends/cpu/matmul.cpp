#include "backends/cpu/matmul.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/bits.h"
#include "base/os/machine.h"
#include "base/stopwatch.h"

namespace quern::cpu {
namespace {

constexpr int64_t kSumBytes = kMacroTileTokens * kSumStride * sizeof(float);

// While a macro tile's inputs are this small they stay in the L2 cache, and weights are best read straight
// through.
constexpr int64_t kSmallInputBytes = 256 << 10;

// Weights that are packed at each use should still be in the L2 cache when they are multiplied.
constexpr int64_t kPackingBytes = 160 << 10;

// The size of part `index` when `total` is cut into `parts` that differ by at most one, the larger ones first.
int share(int total, int parts, int index) { return total / parts + (index < total % parts ? 1 : 0); }

}  // namespace

Input::Input(const MatrixKernels& kernels, const PackedMatrix& matrix)
    : form(&kernels), columns(matrix.columns), slices(ceil_div(matrix.blocks, kernels.slice_blocks)) {}

void Input::set(int token, const float* floats) const { form->prepare(floats, columns, at(0, token), slice_stride()); }

void Input::copy(int from_token, int to_token) const {
  for (int slice = 0; slice < slices; ++slice)
    std::memcpy(at(slice, to_token), at(slice, from_token), form->input_slice_bytes);
}

Matmul::Matmul(const Kernels& kernels, ThreadPool& pool, Scratch& scratch, int64_t largest_mapped_band)
    : kernels_(kernels),
      pool_(pool),
      scratch_(scratch),
      spare_sums_offset_(
          kSumBytes +
          round_up(std::max<int64_t>(std::ranges::max(kernels.matrix, {}, &MatrixKernels::panel_bytes).panel_bytes,
                                     kernels.unit.scratch_bytes),
                   64)),
      packing_offset_(spare_sums_offset_ + (kernels.unit.is_usable != nullptr ? kSumBytes : 0)),
      packing_bytes_(largest_mapped_band > 0 ? round_up(std::max(largest_mapped_band, kPackingBytes), 64) : 0) {
  scratch.reserve_own(packing_offset_ + 2 * packing_bytes_);
  for (LoadBalancer& balancer : balancers_) balancer.set_threads(pool.size());
  if (kernels.unit.is_usable == nullptr) return;
  if (kernels.unit.shared) {
    static const std::vector<int> unit_of_cpu = matrix_unit_of_each_cpu();
    units_.emplace(unit_of_cpu, pool.size());
  } else {
    // A thread has a unit wherever it runs, so its own number stands for both the CPU and the unit.
    std::vector<int> own(pool.size());
    std::iota(own.begin(), own.end(), 0);
    units_.emplace(own, pool.size());
  }
}

int64_t Matmul::plan(std::span<const Job> jobs) {
  int64_t bands = 0;
  int shards = 1;
  for (const Job& job : jobs) {
    bands += job.first.matrix->bands();
    for (const PackedMatrix* matrix : {job.first.matrix, job.second.matrix}) {
      if (matrix != nullptr) shards = std::max<int>(shards, matrix->shards.size());
    }
  }
  // With fewer bands than the threads need, the tokens are split too. Each thread needs at least a few work items. With
  // 32, even a slow thread finishes close to the others, so split that far if it adds no macro tile.
  const int threads = pool_.config().threads;
  const int needed_parts = ceil_div(4 * threads, std::max<int64_t>(bands, 1));
  const int wanted_parts = ceil_div(32 * threads, std::max<int64_t>(bands, 1));
  constexpr int kMinTokens = 64;

  // Threads are in the order of their NUMA nodes, so each one's share falls in the shards that its node holds.
  parts_.clear();
  int64_t end = 0;
  for (int shard = 0; shard < shards; ++shard) {
    for (const Job& job : jobs) {
      const int first_band = job.first.matrix->first_band(shard, shards);
      const int end_band = job.first.matrix->first_band(shard + 1, shards);
      const int parts = std::max(std::clamp(job.tokens / kMinTokens, 1, needed_parts),
                                 std::min<int>(ceil_div(job.tokens, kMacroTileTokens), wanted_parts));
      Job part = job;
      for (int i = 0; i < parts; ++i, part.first_token += part.tokens) {
        part.tokens = share(job.tokens, parts, i);
        if (end_band > first_band) parts_.push_back({part, end_band, end += end_band - first_band});
      }
    }
  }
  return end;
}

// Wider matmuls need no tuning. They always gain from prefetching, as they read memory in bursts.
ReadTuners::Choice Matmul::choose_policy(const Job& first_job, int max_tokens) {
  const PackedMatrix& matrix = *first_job.first.matrix;
  if (max_tokens > kernels_.of(matrix.type).tile_tokens || !matrix.resident) return {kReadPolicies[0], nullptr};
  return tuners_.choose({matrix.type, matrix.rows, matrix.columns}, max_tokens);
}

WorkDone Matmul::run(std::span<const Job> jobs) {
  const int64_t items = plan(jobs);
  if (items == 0) return {};
  WorkDone done;
  for (const Part& part : parts_) {
    for (const PackedMatrix* matrix : {part.job.first.matrix, part.job.second.matrix}) {
      if (matrix == nullptr || part.end_band < matrix->bands()) continue;
      done.add(matrix->bytes(), matrix->source.weights() * part.job.tokens, type_info(matrix->type).block_weights == 1);
    }
  }
  const int max_tokens = std::ranges::max(jobs, {}, &Job::tokens).tokens;
  const auto [policy, tuner] = choose_policy(jobs.front(), max_tokens);
  policy_ = policy;
  if (units_) units_->begin_matmul();
  const auto run_range = [&](int64_t first, int64_t last, int thread) {
    for (auto part = std::ranges::upper_bound(parts_, first, {}, &Part::end); first < last; first = part++->end) {
      const int64_t band_zero = part->end - part->end_band;
      run_bands(part->job, first - band_zero, std::min(last, part->end) - band_zero, thread);
    }
  };
  const size_t balancer = std::min<size_t>(std::bit_width<unsigned>(max_tokens), balancers_.size() - 1);
  const auto run_all = [&] { pool_.for_ranges(items, run_range, &balancers_[balancer]); };
  if (tuner != nullptr) {
    tuner->record(seconds_of(run_all) / done.bytes);
  } else {
    run_all();
  }
  return done;
}

void Matmul::run_bands(const Job& job, int first_band, int end_band, int thread) {
  const bool gated = job.second.matrix != nullptr;
  const int max_rows = gated ? kSumRows / 2 : kSumRows;
  int max_bands = max_rows / kernels_.band_rows;
  for (const PackedMatrix* matrix : {job.first.matrix, job.second.matrix}) {
    if (matrix != nullptr && !matrix->resident)
      max_bands = std::min<int64_t>(max_bands, packing_bytes_ / matrix->band_bytes());
  }
  const int token_parts = ceil_div(job.tokens, kMacroTileTokens);
  float* sums = scratch_.own<float>(thread);
  for (int band = first_band; band < end_band; band += max_bands) {
    MacroTile macro_tile = {band, std::min(max_bands, end_band - band), job.first_token, 0};
    uint8_t* spare = scratch_.own<uint8_t>(thread, packing_offset_);
    const uint8_t* first = bands_of(*job.first.matrix, macro_tile, spare);
    const uint8_t* second = gated ? bands_of(*job.second.matrix, macro_tile, spare + packing_bytes_) : nullptr;
    const PackedMatrix& matrix = *job.first.matrix;
    const uint8_t* next = matrix.resident
                              ? first + macro_tile.bands * matrix.band_bytes()
                              : matrix.source.row(std::min(matrix.rows, (band + macro_tile.bands) * matrix.band_rows));
    for (int i = 0; i < token_parts; ++i, macro_tile.first_token += macro_tile.tokens) {
      macro_tile.tokens = share(job.tokens, token_parts, i);
      sum(job, macro_tile, {job.first, first, gated ? second : next, sums, true}, thread);
      if (gated) sum(job, macro_tile, {job.second, second, next, sums + max_rows, false}, thread);
      finish(job, macro_tile, sums, sums + max_rows);
    }
  }
}

const uint8_t* Matmul::bands_of(const PackedMatrix& matrix, const MacroTile& macro_tile, uint8_t* spare) const {
  if (matrix.resident) return matrix.band(macro_tile.first_band);
  for (int band = 0; band < macro_tile.bands; ++band)
    pack_band(matrix, macro_tile.first_band + band, spare + band * matrix.band_bytes());
  return spare;
}

void Matmul::sum(const Job& job, const MacroTile& macro_tile, const Pass& pass, int thread) {
  const PackedMatrix& matrix = *pass.operand.matrix;
  const MacroTileShape shape = {matrix.type, macro_tile.bands * matrix.band_rows, macro_tile.tokens};
  for (int token = 0; token < macro_tile.tokens; ++token) std::fill_n(pass.sums + token * kSumStride, shape.rows, 0.0F);
  uint8_t* panel = scratch_.own<uint8_t>(thread, kSumBytes);
  const MatrixKernels& kernels = kernels_.of(matrix.type);
  if (!units_ || kernels.on_unit == nullptr || shape.tokens < kernels_.unit.min_tokens)
    return sum_by_tiles(job, macro_tile, pass, panel);

  const Stopwatch stopwatch;
  const bool on_unit =
      kernels_.unit.is_usable() && units_->take(thread, kernels_.unit.shared ? current_cpu() : thread, shape);
  if (on_unit) {
    const Input& input = *pass.operand.input;
    kernels.on_unit({pass.bands, shape.rows, matrix.blocks, input.at(0, macro_tile.first_token), input.slice_stride(),
                     macro_tile.tokens, pass.sums, panel});
  } else {
    sum_by_tiles(job, macro_tile, pass, panel);
  }
  const double seconds = stopwatch.seconds();
  if (on_unit && units_->is_first_try(thread, shape)) confirm_unit(job, macro_tile, pass, thread);
  units_->record(thread, shape, on_unit, 1.0 * shape.rows * shape.tokens * matrix.columns / seconds);
}

// Sums the macro tile again on the vector pipes, and keeps their result.
void Matmul::confirm_unit(const Job& job, const MacroTile& macro_tile, const Pass& pass, int thread) {
  const int rows = macro_tile.bands * kernels_.band_rows;
  float* unit_sums = scratch_.own<float>(thread, spare_sums_offset_);
  for (int token = 0; token < macro_tile.tokens; ++token) {
    std::copy_n(pass.sums + token * kSumStride, rows, unit_sums + token * kSumStride);
    std::fill_n(pass.sums + token * kSumStride, rows, 0.0F);
  }
  sum_by_tiles(job, macro_tile, pass, scratch_.own<uint8_t>(thread, kSumBytes));
  const auto same = [](float a, float b) {
    return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) || (std::isnan(a) && std::isnan(b));
  };
  for (int at = 0; at < macro_tile.tokens * kSumStride; at += kSumStride) {
    if (!std::equal(pass.sums + at, pass.sums + at + rows, unit_sums + at, same)) units_->give_up();
  }
}

void Matmul::sum_by_tiles(const Job& job, const MacroTile& macro_tile, const Pass& pass, uint8_t* panel) const {
  const PackedMatrix& matrix = *pass.operand.matrix;
  const Input& input = *pass.operand.input;
  const MatrixKernels& kernels = kernels_.of(matrix.type);
  if (macro_tile.tokens == 1 && kernels.matvec != nullptr) {
    return kernels.matvec({pass.bands, macro_tile.bands, matrix.blocks, input.at(0, macro_tile.first_token),
                           input.slice_stride(), pass.sums, policy_});
  }
  const MatrixKernels::Method& method = macro_tile.tokens <= kernels.few_tokens ? kernels.few : kernels.many;
  const bool direct = method.expand == nullptr;
  const int tiles = ceil_div(macro_tile.tokens, kernels.tile_tokens);
  const int narrow = macro_tile.tokens / tiles;
  const int wide_tiles = macro_tile.tokens % tiles;
  const int lines = policy_.prefetch_bytes == 0 ? 0 : ceil_div(matrix.block_bytes, 64 * tiles);
  const int64_t slice_bytes = static_cast<int64_t>(kernels.slice_blocks) * matrix.block_bytes;
  const uint8_t* const start = pass.bands;
  const uint8_t* const end = start + macro_tile.bands * matrix.band_bytes();

  // Multiplies all the tokens by one slice of one band. Between them, the tiles prefetch one slice from `ahead`. A
  // slice is 4 to 17 KB, which is about the prefetch distance that memory needs to reach full bandwidth.
  const auto sweep = [&](int band, int slice, const uint8_t* ahead) {
    const uint8_t* weights = start + band * matrix.band_bytes() + slice * slice_bytes;
    const int blocks = std::min(kernels.slice_blocks, matrix.blocks - slice * kernels.slice_blocks);
    if (!direct) method.expand(weights, blocks, panel);
    Tile tile = {direct ? weights : panel,
                 input.at(slice, macro_tile.first_token),
                 pass.sums + band * matrix.band_rows,
                 blocks,
                 ahead,
                 lines};
    const bool fetch_results = pass.fetches_results && slice == input.slices - 1;
    const float* out =
        job.out + macro_tile.first_token * job.out_stride + (macro_tile.first_band + band) * matrix.band_rows;
    int unfetched = ceil_div(matrix.block_bytes, 64);
    for (int i = 0; i < tiles; ++i) {
      const int width = narrow + (i < wide_tiles ? 1 : 0);
      tile.ahead_lines = std::min(lines, unfetched);
      for (int token = 0; fetch_results && token < width; ++token, out += job.out_stride) {
        for (int row = 0; row < matrix.band_rows; row += 16) __builtin_prefetch(out + row, 0, 2);
      }
      method.tiles[width - 1](tile);
      tile.input += width * kernels.input_slice_bytes;
      tile.sums += width * kSumStride;
      tile.ahead += tile.ahead_lines * blocks * 64;
      unfetched -= tile.ahead_lines;
    }
  };

  if (input.bytes(macro_tile.tokens) <= kSmallInputBytes) {
    for (int band = 0; band < macro_tile.bands; ++band) {
      for (int slice = 0; slice < input.slices; ++slice) {
        const uint8_t* ahead = start + band * matrix.band_bytes() + (slice + 1) * slice_bytes;
        sweep(band, slice, ahead < end ? ahead : pass.upcoming + (ahead - end));
      }
    }
    return;
  }
  for (int slice = 0; slice < input.slices; ++slice) {
    const uint8_t* next_slice = slice + 1 < input.slices ? start + (slice + 1) * slice_bytes : pass.upcoming;
    for (int band = 0; band < macro_tile.bands; ++band) {
      sweep(band, slice,
            band + 1 < macro_tile.bands ? start + (band + 1) * matrix.band_bytes() + slice * slice_bytes : next_slice);
    }
  }
}

void Matmul::finish(const Job& job, const MacroTile& macro_tile, float* sums, float* second_sums) const {
  const int first_row = macro_tile.first_band * kernels_.band_rows;
  const int rows = std::min(macro_tile.bands * kernels_.band_rows, job.first.matrix->rows - first_row);
  // The last of the operand's steps writes to `to`, which spares a copy.
  const auto complete = [&](const MatmulOperand& operand, int token, float* row, float* to) {
    if (operand.addends != nullptr && operand.addends[token] != nullptr)
      kernels_.add(row, operand.addends[token] + first_row, rows, row);
    if (operand.scale != 1) kernels_.scale(row, operand.scale, rows, row);
    const bool activates = operand.activation.kind != Activation::kNone;
    if (operand.bias != nullptr) kernels_.add(row, operand.bias + first_row, rows, activates ? row : to);
    if (activates) kernels_.activate(row, rows, operand.activation, to);
    if (!activates && operand.bias == nullptr && to != row) std::memcpy(to, row, rows * sizeof(float));
  };
  const int end = macro_tile.first_token + macro_tile.tokens;
  for (int token = macro_tile.first_token; token < end; ++token, sums += kSumStride, second_sums += kSumStride) {
    float* out = job.out + token * job.out_stride + first_row;
    complete(job.first, token, sums, job.add || job.second.matrix != nullptr ? sums : out);
    if (job.second.matrix != nullptr) {
      complete(job.second, token, second_sums, second_sums);
      kernels_.multiply(sums, second_sums, rows, job.add ? sums : out);
    }
    if (job.add) kernels_.add(out, sums, rows, out);
  }
}

}  // namespace quern::cpu
