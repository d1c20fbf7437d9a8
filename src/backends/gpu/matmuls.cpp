#include "backends/gpu/matmuls.h"

#include <algorithm>

namespace quern::gpu {
namespace {

// Rows are cut into segments until about this many warps can work on one token. Bits depend on it.
constexpr int kWantedWarps = 1024;
// What a launch brings to the L2 cache before its inputs are ready.
constexpr int64_t kPrefetchBytes = 20 << 20;
// A matvec's block quantizes up to this many inputs for itself. More are worth a launch of their own.
constexpr int kOwnInputs = 8192;
// With more, too few of a matvec's blocks would fit on a multiprocessor.
constexpr int kMatvecSharedBytes = 96 << 10;
// In blocks for each 100 multiprocessors. With fewer than the first, the segments get blocks of their own. The large
// tile is used if it still gives the second.
constexpr int kSplitBelow = 70;
constexpr int kLargeFrom = 180;

int chunk_bytes(const Inputs& inputs) { return inputs.halves ? sizeof(HalfInputs) : sizeof(ByteInputs); }
LayoutId layout_of(const JobArgs& job) { return job.operands[0].matrix.layout; }
// A job that multiplies another's results needs a later launch.
bool is_late(const JobArgs& job) { return job.factor.stride != 0; }
bool has_heads(const JobArgs& job) { return job.heads > 1; }
int bands_of(const JobArgs& job) { return job.heads * job.operand_count * blocks_for(job.rows, kBandRows); }
int64_t partial_floats(const JobArgs& job) { return int64_t{job.segments} * bands_of(job) * kBandRows; }

}  // namespace

Matmuls::Matmuls(const Setting& setting, const std::vector<JobArgs>& jobs, int max_rows, Plan& plan)
    : setting_(setting), device_(plan.device), warps_(plan.warps) {
  for (JobArgs job : jobs) {
    if (job.operand_count == 2 && job.operands[0].matrix.layout != job.operands[1].matrix.layout) {
      job.operand_count = 1;
      add(job, max_rows, plan);
      job.operands[0] = job.operands[1];
      job.factor = job.out.rows;
    }
    add(job, max_rows, plan);
  }
  std::ranges::sort(jobs_, {}, [](const JobArgs& job) { return std::pair(is_late(job), layout_of(job)); });
  choose_segments();

  int split_rows = 0;
  for (int rows = 1; rows < 2 * max_rows; rows *= 2) {
    const int some = std::min(rows, max_rows);
    if (choose(some, tile_tokens(some)).split_k) split_rows = some;
  }
  for (JobArgs& job : jobs_)
    job.partial = {plan.scratch.take<float>(split_rows * partial_floats(job)), partial_floats(job)};
}

void Matmuls::add(JobArgs job, int max_rows, Plan& plan) {
  Inputs& own = job.inputs;
  own.halves = kLayouts[layout_of(job)].floats;
  job.chunks = blocks_for(own.columns, kChunkColumns);
  const auto known = std::ranges::find_if(inputs_, [&](Inputs other) {
    other.data = own.data;
    return other == own;
  });
  if (known != inputs_.end()) {
    own = *known;
  } else {
    own.data =
        plan.scratch.take(int64_t{max_rows} * setting_.rows_per_token * own.heads * job.chunks * chunk_bytes(own));
    inputs_.push_back(own);
  }
  jobs_.push_back(job);
}

void Matmuls::choose_segments() {
  int bands = 0;
  for (const JobArgs& job : jobs_) bands += bands_of(job) * setting_.chosen;
  for (JobArgs& job : jobs_) {
    const auto allows = [&](int segments) {
      const bool none_is_empty = (segments - 1) * blocks_for(job.chunks, segments) < job.chunks;
      return none_is_empty && segments * job.operand_count <= warps_ && segments * bands <= kWantedWarps;
    };
    for (job.segments = 1; allows(2 * job.segments);) job.segments *= 2;
    job.segment_chunks = blocks_for(job.chunks, job.segments);
  }
}

int Matmuls::shared_bytes(TileSize tile, int tokens) const {
  const TileShape& shape = kTileShapes[tile];
  const int sums = sizeof(float) * (warps_ * shape.bands * kBandRows + kSumsPadding);
  return tokens * (sums + shape.stages * chunk_bytes(std::ranges::max(inputs_, {}, chunk_bytes)));
}

int Matmuls::matvec_shared_bytes(int tokens) const {
  // Lanes read a whole tile of tokens, and so go past the end of the last chunk.
  const int tile = device_.warp_lanes / kParts;
  int inputs = 0;
  for (const JobArgs& job : jobs_) inputs = std::max(inputs, (tokens * job.chunks + tile) * chunk_bytes(job.inputs));
  return sizeof(float) * warps_ * kMatvecTokens * (kBandRows + kSumsPadding) + inputs;
}

int Matmuls::tile_tokens(int rows) const {
  const int room = device_.shared_bytes - kFixedSharedBytes;
  // An expert gets its share of the tokens, or with bad luck twice that.
  const int experts = setting_.lists.experts;
  const int tokens =
      experts > 0 ? std::min(rows, std::max(blocks_for(2 * rows * setting_.chosen, experts), kMatvecTokens)) : rows;
  if (tokens <= kMatvecTokens && matvec_shared_bytes(tokens) <= std::min(room, kMatvecSharedBytes)) return tokens;
  if (tokens <= kTileShapes[kSmallTile].tokens) return kTileShapes[kSmallTile].tokens;
  const int half = kTileShapes[kMediumTile].tokens / 2;
  return tokens > half && shared_bytes(kMediumTile, 2 * half) <= room ? 2 * half : half;
}

int Matmuls::blocks_of(const JobArgs& job, const Choice& choice) {
  const int bands = choice.block_bands / job.operand_count / (choice.tile ? 1 : job.segments);
  return job.heads * blocks_for(job.rows, bands * kBandRows);
}

Matmuls::Choice Matmuls::choose(int rows, int tile_tokens) const {
  // Each expert may end with a tile that is not full.
  const int experts = setting_.lists.experts;
  const int pairs = rows * setting_.chosen;
  const int tiles = experts > 0 ? std::min(pairs, experts + pairs / tile_tokens) : blocks_for(rows, tile_tokens);
  if (tile_tokens <= kMatvecTokens) return {std::nullopt, tiles, warps_, matvec_shared_bytes(tile_tokens)};

  const auto tiled = [&](TileSize tile) {
    return Choice{tile, tiles, warps_ * kTileShapes[tile].bands, shared_bytes(tile, tile_tokens)};
  };
  const auto filling = [&](const Choice& choice) {
    int64_t blocks = 0;
    for (const JobArgs& job : jobs_) blocks += blocks_of(job, choice);
    return 100 * blocks * tiles / device_.multiprocessors;
  };
  const Choice large = tiled(kLargeTile);
  if (!device_.plain_matmuls && std::ranges::all_of(jobs_, has_large_tile, layout_of) &&
      tile_tokens == kTileShapes[kLargeTile].tokens && filling(large) >= kLargeFrom &&
      large.shared_bytes <= device_.shared_bytes - kFixedSharedBytes)
    return large;
  Choice choice = tile_tokens == kTileShapes[kSmallTile].tokens ? tiled(kSmallTile) : tiled(kMediumTile);
  choice.split_k = !device_.plain_matmuls && experts == 0 && std::ranges::none_of(jobs_, has_heads) &&
                   filling(choice) < kSplitBelow &&
                   std::ranges::any_of(jobs_, [](const JobArgs& job) { return job.segments > 1; });
  return choice;
}

bool Matmuls::take_offer(const Bucket& bucket, Recording& recording) const {
  if (inputs_.size() != 1 || inputs_[0].heads > 1) return false;
  const Recording::Offer offer = recording.offer_for(bucket.batch);
  const Source& source = setting_.source;
  const Inputs& inputs = inputs_[0];
  if (offer.output != nullptr && offer.output->rows.data == source.in.data && !source.norm.present &&
      inputs.first_column == 0 && inputs.columns == offer.width && offer.width % kChunkColumns == 0) {
    offer.output->inputs = inputs;
    if (setting_.last_use) offer.output->rows = {};
    return true;
  }
  if (offer.reduce == nullptr) return false;
  offer.reduce->next_source = source;
  offer.reduce->next_inputs = inputs;
  recording.launches().back().grid.y = 1;
  return true;
}

void Matmuls::record_quantizing(const Bucket& bucket, Recording& recording) const {
  for (size_t first = 0; first < inputs_.size(); first += kMaxJobs) {
    const int count = std::min<size_t>(inputs_.size() - first, kMaxJobs);
    QuantizeArgs args = {bucket.batch, setting_.rows_per_token, setting_.source};
    std::copy_n(&inputs_[first], count, args.inputs);
    const int heads = std::ranges::max(args.inputs, {}, &Inputs::heads).heads;
    recording.add(Kernel::kQuantize, {bucket.rows * setting_.rows_per_token, count, heads}, args);
  }
}

void Matmuls::record_jobs(std::span<const JobArgs> jobs, const Choice& choice, MatmulArgs args, const Bucket& bucket,
                          Recording& recording) const {
  Grid grid = {choice.tiles, 0};
  int rows = 0;
  int64_t bytes_per_chunk = 0;  // if each warp reads one
  for (size_t i = 0; i < jobs.size(); ++i) {
    const JobArgs& job = args.jobs[i] = jobs[i];
    args.end_blocks[i] = grid.y += blocks_of(job, choice);
    if (choice.split_k) grid.z = std::max(grid.z, job.segments);
    const int streams = choice.split_k || !choice.tile ? job.segments : 1;
    bytes_per_chunk += int64_t{streams} * bands_of(job) * setting_.chosen * kLayouts[layout_of(job)].chunk_bytes;
    rows += job.rows;
  }
  args.prefetch_chunks = choice.tiles <= setting_.chosen ? kPrefetchBytes / bytes_per_chunk : 0;
  const Kernel kernel = choice.tile ? matmul_kernel(*choice.tile, layout_of(jobs[0])) : Kernel::kMatvec;
  JobArgs* last = recording.add(kernel, grid, args, choice.shared_bytes).jobs;
  Recording::Offer offer = {bucket.batch};
  if (choice.split_k) {
    ReduceArgs reduce = {bucket.batch, static_cast<int>(jobs.size())};
    std::ranges::copy(jobs, reduce.jobs);
    offer.reduce = &recording.add(Kernel::kReduce, {bucket.rows, blocks_for(rows, 4 * kBlockThreads)}, reduce);
    last = offer.reduce->jobs;
  }
  // A block must have all 32 results that share a scale.
  if (jobs_.size() == 1 && !has_heads(*last) && (choice.tile || 2 * last->segments * last->operand_count <= warps_)) {
    offer.output = &last->out;
    offer.width = last->rows;
  }
  recording.offer(offer);
}

void Matmuls::record(const Bucket& bucket, int tile_tokens, Recording& recording) const {
  const Choice choice = choose(bucket.rows, tile_tokens);
  MatmulArgs args = {.batch = bucket.batch,
                     .lists = setting_.lists,
                     .pairs_per_input = setting_.chosen / setting_.rows_per_token,
                     .tile_tokens = tile_tokens,
                     .split_k = choice.split_k};
  if (device_.plain_matmuls) {
    record_quantizing(bucket, recording);
  } else if (!take_offer(bucket, recording)) {
    const bool few = bucket.rows == 1 || bucket.rows * setting_.source.width <= kOwnInputs / 2;
    if (!choice.tile && few && !setting_.in_place && setting_.source.width <= kOwnInputs) {
      args.source = setting_.source;
    } else {
      record_quantizing(bucket, recording);
    }
  }
  for (std::span<const JobArgs> left = jobs_; !left.empty();) {
    const auto joins_first = [&](const JobArgs& job) {
      return is_late(job) == is_late(left[0]) && (!choice.tile || layout_of(job) == layout_of(left[0]));
    };
    const size_t count = std::min<size_t>(std::ranges::find_if_not(left, joins_first) - left.begin(), kMaxJobs);
    record_jobs(left.first(count), choice, args, bucket, recording);
    left = left.subspan(count);
  }
}

}  // namespace quern::gpu
