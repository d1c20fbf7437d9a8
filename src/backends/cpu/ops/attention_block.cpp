#include "backends/cpu/ops/attention_block.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/same_math.h"

namespace quern::cpu {
namespace {

using Range = BlockAttention::Range;

Range within(Range positions, int start, int count) {
  return {std::clamp(positions.begin - start, 0, count), std::clamp(positions.end - start, 0, count)};
}

QueryBlock part_of(const QueryBlock& block, int first, int count) {
  return {block.span, block.head, block.first_query + first, count};
}

}  // namespace

BlockAttention::BlockAttention(const Attention& op, Workspace& workspace, Offsets& own)
    : op_(op),
      work_(workspace),
      kernels_(workspace.kernels),
      cache_(work_.program.caches[op.cache]),
      pages_(work_.caches[op.cache]),
      group_(op.queries.width / cache_.key_width / cache_.heads),
      value_width_(pages_.padded_value_width()),
      strip_width_(cache_.values_in_keys ? 64 : value_width_),
      bias_width_(op.distance_bias ? op.distance_bias->features.width / group_ / cache_.heads : 0),
      key_room_(round_up(pages_.padded_key_width(), cache_.is_sparse() ? EntryGather::kSquare : 1)),
      query_stride_(round_up(cache_.key_width + bias_width_, 32) + 16),
      result_stride_(value_width_ + 16),
      scores_offset_(own.add<float>(kAttentionRows * kKvSplitTokens)),
      tile_offset_(own.add<float>(kAttentionRows * result_stride_)),
      keys_offset_(own.add<float>(kKvSplitTokens * key_room_)),
      values_offset_(own.add<float>(kKvSplitTokens * value_width_)) {
  if (cache_.is_sparse()) gather_.emplace(pages_, work_, own);
}

Range BlockAttention::visible(const QueryBlock& block) const {
  return visible(*block.span, block.first_query / group_, (block.first_query + block.queries - 1) / group_);
}

Range BlockAttention::visible(const Span& span, int first_token, int last_token) const {
  if (gather_) return {0, seen_entries(span.position + last_token).count};
  const Attention::Mask& mask = op_.mask;
  const int first = span.position + first_token;
  const int last = span.position + last_token;
  int begin = mask.first_position;
  for (const int window : {mask.window, cache_.windowed ? work_.program.window : 0}) {
    if (window > 0) begin = std::max(begin, mask.chunked ? first / window * window : first - window + 1);
  }
  int end = mask.reach == Attention::Reach::kSpanEnd  ? span.position + span.tokens
            : mask.reach == Attention::Reach::kItself ? last + 1
                                                      : last;
  if (const quern::Tile* tile = op_.sees_whole_tiles ? tile_at(span.tiles, last) : nullptr) end = tile->end();
  if (mask.ahead > 0) end = std::min(end, last + mask.ahead + 1);
  return {std::min(begin, end), end};
}

BlockAttention::SeenEntries BlockAttention::seen_entries(int position) const {
  const int entries = cache_.entries_up_to(position);
  if (!op_.selection) return {0, 0, entries};
  const auto& [blocks, block, with_tail] = *op_.selection;
  const int in_blocks = std::min(entries / block, blocks.width) * block;
  return {in_blocks, entries / block * block, in_blocks + (with_tail ? entries % block : 0)};
}

void BlockAttention::count(const QueryBlock& block, WorkDone& done) const {
  const Range seen = visible(block);
  const int64_t positions = seen.end - seen.begin;
  const int end = block.first_query + block.queries;
  const bool is_last = gather_ ? end % group_ == 0 : end == block.span->tokens * group_;
  done.add(is_last ? positions * (pages_.key_bytes() + pages_.value_bytes()) / pages_.page_entries() : 0,
           positions * block.queries * (cache_.key_width + value_width_), true);
}

void BlockAttention::begin(const QueryBlock& block, Rows queries, Rows results) const {
  for (int i = 0; i < block.queries; ++i) {
    const int token = (block.first_query + i) / group_;
    const int head = block.head * group_ + (block.first_query + i) % group_;
    const int row = block.span->first_row + token;
    work_.prepare_head(op_.query_transform, op_.queries, row, head, cache_.key_width, queries[i]);
    const double growth = op_.position_scale ? op_.position_scale->at(block.span->position + token) : 1;
    kernels_.scale(queries[i], static_cast<float>(op_.scale * growth), cache_.key_width, queries[i]);
    pages_.transform_like_keys(queries[i]);
    if (op_.distance_bias) {
      kernels_.scale(work_.buffers[op_.distance_bias->features][row] + head * bias_width_, static_cast<float>(growth),
                     bias_width_, queries[i] + cache_.key_width);
    }

    std::fill_n(results[i], value_width_, 0.0F);
    if (op_.continues) {
      std::copy_n(work_.buffers[op_.out][row] + head * cache_.value_width, cache_.value_width, results[i]);
      pages_.transform_like_values(results[i]);
    }
    const float* sinks = op_.token_sinks ? work_.buffers[*op_.token_sinks][row] : work_.program.vector(op_.sinks);
    sums_of(results[i]) =
        sinks != nullptr ? SoftmaxSums{sinks[head], 1} : SoftmaxSums{-std::numeric_limits<float>::infinity(), 0};
  }
}

void BlockAttention::merge(float* result, float* more) const {
  if (sums_of(more).total != 0) kernels_.merge(sums_of(result), result, sums_of(more), more, value_width_);
}

void BlockAttention::finish(const QueryBlock& block, Rows results) const {
  for (int i = 0; i < block.queries; ++i) {
    const int query = block.first_query + i;
    const int row = block.span->first_row + query / group_;
    const int head = block.head * group_ + query % group_;
    float* out = work_.buffers[op_.out][row] + head * cache_.value_width;
    const auto [largest, total] = sums_of(results[i]);
    kernels_.scale(results[i], total == 0 ? 0 : 1 / total, cache_.value_width, out);
    pages_.transform_like_values(out);
    if (op_.result_rope) work_.apply_rope(*op_.result_rope, row, out);
    if (op_.log_totals) work_.buffers[*op_.log_totals][row][head] = static_cast<float>(largest + same_math::log(total));
  }
}

BlockAttention::Stored BlockAttention::stored(const QueryBlock& block, int start) const {
  if (gather_) return {};
  const Range seen = visible(block);
  Stored pages = {};
  for (int page = 0; page < kKvSplitPages; ++page, start += kPageTokens) {
    const Range used = within(seen, start, kPageTokens);
    if (used.begin < used.end) pages[page] = pages_.keys(*block.span, block.head, start);
  }
  return pages;
}

void BlockAttention::attend(const QueryBlock& block, Rows queries, int start, const Stored& next, bool merges,
                            Rows results, int thread) const {
  const int tiles = ceil_div(block.queries, kAttentionRows);
  const Stored own = stored(block, start);
  const KvSplit kv_split = gather_ ? gather_kv_split(block, start, thread) : open_kv_split(block, own, start, thread);

  // The hardware cannot foresee the jump to another page, and would leave memory idle while the scores are worked on.
  // One tile that reads a page in place fetches only what it needs next, which is then still in the L1 cache.
  const int key_bytes = pages_.key_bytes();
  const int bytes = key_bytes + pages_.value_bytes();
  const int key_elements = tiles * kKvSplitTokens * cache_.key_width;
  const int value_elements = tiles * kKvSplitTokens * value_width_;
  const bool just_in_time = tiles == 1 && pages_.values_are_f16() && !cache_.values_in_keys;
  const int middle = just_in_time ? key_bytes : bytes * cache_.key_width / (cache_.key_width + value_width_);
  Prefetch with_keys =
      just_in_time ? plan_prefetch(own, middle, bytes, key_elements) : plan_prefetch(next, 0, middle, key_elements);
  Prefetch with_values = just_in_time ? plan_prefetch(next, 0, middle, value_elements)
                                      : plan_prefetch(next, middle, bytes, value_elements);

  float* scores = work_.scratch.own<float>(thread, scores_offset_);
  for (int index = 0, first = 0; index < tiles; ++index) {
    const QueryBlock tile = part_of(block, first, (block.queries - first) / (tiles - index));
    const Rows outcome = merges ? Rows{work_.scratch.own<float>(thread, tile_offset_), result_stride_}
                                : Rows{results[first], results.stride};
    const Range seen = visible(tile);
    score(tile.queries, seen, {queries[first], queries.stride}, kv_split, with_keys, scores);
    weigh(tile, {queries[first], queries.stride}, start, scores, outcome);
    mix(tile.queries, seen, scores, kv_split, with_values, outcome);
    for (int i = 0; merges && i < tile.queries; ++i) merge(results[first + i], outcome[i]);
    first += tile.queries;
  }
}

// For GEMMs that read `elements` in all.
BlockAttention::Prefetch BlockAttention::plan_prefetch(const Stored& pages, int begin, int end, int elements) {
  const auto [first, second] = pages;
  if (first == nullptr && second == nullptr) return {};
  const int pace = std::min<int>(round_up(ceil_div((end - begin) * kPacedElements, elements), 4), 64);
  return {{first != nullptr ? first : second, second != nullptr ? second : first}, begin, end, pace};
}

BlockAttention::KvSplit BlockAttention::open_kv_split(const QueryBlock& block, const Stored& pages, int start,
                                                      int thread) const {
  const int end = visible(block).end;
  KvSplit kv_split = {start};
  for (int page = 0; page < kKvSplitPages; ++page) {
    if (pages[page] == nullptr) continue;
    const int tokens = std::min(end - start - page * kPageTokens, kPageTokens);
    kv_split.keys[page] = open_keys(pages[page], page, thread);
    kv_split.values[page] = open_values(pages[page] + pages_.key_bytes(), kv_split.keys[page], page, tokens, thread);
  }
  return kv_split;
}

BlockAttention::KvSplit BlockAttention::gather_kv_split(const QueryBlock& block, int start, int thread) const {
  const int token = block.first_query / group_;
  const SeenEntries seen = seen_entries(block.span->position + token);
  const auto entry_at = [&](int index) {
    if (index >= seen.in_blocks) return seen.first_of_rest + index - seen.in_blocks;
    const int size = op_.selection->block;
    const float chosen = work_.buffers[op_.selection->blocks][block.span->first_row + token][index / size];
    return static_cast<int>(chosen) * size + index % size;
  };
  KvSplit kv_split = {start};
  for (int page = 0; page < kKvSplitPages && start < seen.count; ++page, start += kPageTokens) {
    std::array<int, kPageTokens> positions = {};
    const int count = std::min(kPageTokens, seen.count - start);
    for (int i = 0; i < count; ++i) positions[i] = cache_.position_of(entry_at(start + i));
    const EntryGather::Page out = {work_.scratch.own<float>(thread, keys_offset_) + page * kPageTokens * key_room_,
                                   work_.scratch.own<float>(thread, values_offset_) + page * kPageTokens * value_width_,
                                   strip_width_};
    gather_->gather(*block.span, block.head, std::span(positions).first(count), out, thread);
    kv_split.keys[page] = out.keys;
    kv_split.values[page] = out.values;
  }
  return kv_split;
}

const void* BlockAttention::open_keys(const uint8_t* keys, int page, int thread) const {
  if (pages_.keys_are_f16()) return keys;
  float* floats = work_.scratch.own<float>(thread, keys_offset_) + page * kPageTokens * key_room_;
  pages_.expand_keys(keys, floats);
  return floats;
}

const void* BlockAttention::open_values(const uint8_t* values, const void* keys, int page, int tokens,
                                        int thread) const {
  if (pages_.values_are_f16() && !cache_.values_in_keys) return values;
  const int feature_bytes = kPageTokens * (pages_.values_are_f16() ? 2 : 4);
  uint8_t* opened = work_.scratch.own<uint8_t>(thread, values_offset_) + page * value_width_ * feature_bytes;
  if (!cache_.values_in_keys) {
    pages_.expand_values(values, tokens, reinterpret_cast<float*>(opened));
    return opened;
  }
  const auto transpose = pages_.values_are_f16() ? kernels_.transpose_f16 : kernels_.transpose_f32;
  for (int first = 0; first < value_width_; first += strip_width_) {
    transpose(static_cast<const uint8_t*>(keys) + first * feature_bytes, std::min(strip_width_, value_width_ - first),
              opened + first * feature_bytes);
  }
  return opened;
}

void BlockAttention::Prefetch::hand_to(SmallGemm& product) {
  if (at >= end) return;
  product.ahead = {pages[0] + at, pages[1] + at};
  product.pace = pace;
  at += product.depth * product.columns / kPacedElements * pace;
}

void BlockAttention::score(int rows, Range seen, Rows queries, const KvSplit& kv_split, Prefetch& prefetch,
                           float* scores) const {
  for (int page = 0; page < kKvSplitPages; ++page) {
    const Range used = within(seen, kv_split.start + page * kPageTokens, kPageTokens);
    if (used.begin == used.end) continue;
    SmallGemm product = {queries.data,     query_stride_, kv_split.keys[page],
                         cache_.key_width, kPageTokens,   scores + page * kPageTokens,
                         kKvSplitTokens,   false};
    prefetch.hand_to(product);
    (pages_.keys_are_f16() ? kernels_.gemm_f16 : kernels_.gemm_f32)[rows - 1](product);
  }
}

// `seen` counts from `start`, as the scores do.
void BlockAttention::add_distance_bias(const float* query, int position, Range seen, int start, float* scores) const {
  const int extent = op_.distance_bias->extent;
  const int farthest = position + 1 - extent - start;
  const int begin = std::max(seen.begin, farthest);
  const int count = std::min(seen.end, farthest + extent) - begin;
  for (int i = 0; i < bias_width_ && count > 0; ++i) {
    const float* table = work_.program.vector(op_.distance_bias->table) + int64_t{i} * extent;
    kernels_.scale_add(table + (begin - farthest), query[cache_.key_width + i], scores + begin, count, scores + begin);
  }
}

// A position that only some of the tile's queries see weighs exactly zero for the others.
void BlockAttention::weigh(const QueryBlock& tile, Rows queries, int start, float* scores, Rows results) const {
  Range seen = {};
  for (int i = 0, token = tile.first_query / group_; i < tile.queries; ++i, scores += kKvSplitTokens) {
    if (tile.first_query + i >= token * group_) {
      seen = within(visible(*tile.span, token, token), start, kKvSplitTokens);
      ++token;
    }
    const auto [begin, end] = seen;
    if (begin == end) {
      std::fill_n(scores, kKvSplitTokens, 0.0F);
      sums_of(results[i]) = {};
      continue;
    }
    if (op_.distance_bias) add_distance_bias(queries[i], tile.span->position + token - 1, seen, start, scores);
    if (op_.score_cap != 0)
      kernels_.activate(scores + begin, end - begin, {Activation::kSoftCap, op_.score_cap}, scores + begin);
    sums_of(results[i]) = kernels_.exponentiate(scores, begin, end);
  }
}

void BlockAttention::mix(int rows, Range seen, const float* weights, const KvSplit& kv_split, Prefetch& prefetch,
                         Rows results) const {
  const int element_bytes = pages_.values_are_f16() ? 2 : 4;
  bool started = false;
  for (int page = 0; page < kKvSplitPages; ++page) {
    const Range used = within(seen, kv_split.start + page * kPageTokens, kPageTokens);
    if (used.begin == used.end) continue;
    const auto* values = static_cast<const uint8_t*>(kv_split.values[page]);
    for (int first = 0; first < value_width_; first += strip_width_) {
      const int columns = std::min(strip_width_, value_width_ - first);
      SmallGemm product = {weights + page * kPageTokens + used.begin,
                           kKvSplitTokens,
                           values + (first * kPageTokens + used.begin * columns) * element_bytes,
                           used.end - used.begin,
                           columns,
                           results.data + first,
                           result_stride_,
                           started};
      prefetch.hand_to(product);
      (pages_.values_are_f16() ? kernels_.gemm_f16 : kernels_.gemm_f32)[rows - 1](product);
    }
    started = true;
  }
}

}  // namespace quern::cpu
