// The ops of a TokenPass that fill and read caches.
#include <algorithm>
#include <limits>

#include "backends/kv_format.h"
#include "backends/reference/token_pass.h"
#include "base/same_math.h"

namespace quern::reference {

void TokenPass::run(const PoolBlocks& op) {
  const int width = op.in.width;
  const int overlap = width - op.out.width;
  const std::span<double> state = own_state();
  const auto largest = part(state, 0, width);
  const auto total = part(state, 1, width);
  const auto sum = part(state, 2, width);
  if (position_ % op.block == 0) {
    // The second halves go on from where the previous block's first halves ended.
    for (const auto kept : {largest, total, sum}) {
      std::copy_n(kept.begin(), overlap, kept.begin() + overlap);
      std::fill_n(kept.begin(), op.out.width, 0);
    }
  }
  const Row in = read(op.in);
  const Row gates = op.gates ? read(*op.gates) : Row(width);
  Row averages;
  for (int i = 0; i < width; ++i) {
    const double gate = gates[i] + (op.gate_bias ? program_.vector(op.gate_bias)[position_ % op.block * width + i] : 0);
    const double before = total[i] == 0 ? gate : largest[i];
    largest[i] = std::max(before, gate);
    total[i] = total[i] * same_math::exp(before - largest[i]) + same_math::exp(gate - largest[i]);
    sum[i] = sum[i] * same_math::exp(before - largest[i]) + same_math::exp(gate - largest[i]) * in[i];
    if (i >= overlap) averages.push_back(sum[i] / total[i]);
  }
  write(op.out, averages);
}

void TokenPass::run(const StoreKv& op) {
  const KvCache& cache = program_.caches[op.cache];
  if (!cache.stores(position_)) return;
  Row keys = read_heads(op.keys, cache.key_width, op.key_transform);
  Row values = cache.values_in_keys ? Row(cache.heads * cache.value_width)
                                    : read_heads(op.values, cache.value_width, op.value_transform);
  for (int head = 0; head < cache.heads; ++head) {
    round_to(part(keys, head, cache.key_width), stored_key_type(cache, capacity_.key_type), key_hadamard_block(cache));
    const auto value = part(values, head, cache.value_width);
    if (cache.values_in_keys) {
      std::copy_n(&keys[head * cache.key_width], cache.value_width, value.begin());
    } else {
      round_to(value, capacity_.value_type, value_hadamard_block(cache));
    }
  }
  std::ranges::copy(values, std::ranges::copy(keys, state_.cached(op.cache, span_, position_).begin()).out);
}

void TokenPass::run(const Indexer& op) {
  const KvCache& cache = program_.caches[op.cache];
  const int heads = op.queries.width / cache.key_width;
  const Row queries = read_heads(op.queries, cache.key_width, op.query_transform);
  const Row weights = op.weights ? read(*op.weights) : Row(heads, 1);
  Row scores(cache.entries_up_to(position_));
  for (int entry = 0; entry < std::ssize(scores); ++entry) {
    const std::span<double> key = state_.cached(op.cache, span_, cache.position_of(entry));
    for (int head = 0; head < heads; ++head)
      scores[entry] += weights[head] * std::max(dot(part(queries, head, cache.key_width), key), 0.0);
  }
  Row best;
  while (std::ssize(best) < std::min<int>(op.out.width, std::ssize(scores))) {
    const auto top = std::ranges::max_element(scores);
    best.push_back(static_cast<double>(top - scores.begin()));
    *top = -std::numeric_limits<double>::infinity();
  }
  std::ranges::sort(best);
  best.resize(op.out.width, -1);
  write(op.out, best);
}

bool TokenPass::is_selected(const Selection& selection, int entry, int entries) const {
  const int block = entry / selection.block;
  if (block == entries / selection.block) return selection.with_tail;
  return std::ranges::count(read(selection.blocks), block) > 0;
}

bool TokenPass::sees(const Attention& op, int position) const {
  const KvCache& cache = program_.caches[op.cache];
  if (cache.is_sparse()) {
    return position <= position_ && cache.stores(position) &&
           (!op.selection || is_selected(*op.selection, position / cache.stride, cache.entries_up_to(position_)));
  }
  for (const int window : {op.mask.window, cache.windowed ? program_.window : 0}) {
    if (window == 0) continue;
    if (op.mask.chunked ? position / window < position_ / window : position_ - position >= window) return false;
  }
  if (position < op.mask.first_position || (op.mask.ahead > 0 && position - position_ > op.mask.ahead)) return false;
  const Tile* own_tile = tile_at(span_.tiles, position_);
  if (op.sees_whole_tiles && own_tile != nullptr && own_tile == tile_at(span_.tiles, position)) return true;
  return op.mask.reach == Attention::Reach::kSpanEnd || position < position_ ||
         (position == position_ && op.mask.reach == Attention::Reach::kItself);
}

double TokenPass::bias_of(const DistanceBias& bias, int head, int heads, int distance) const {
  if (distance < 0 || distance >= bias.extent) return 0;
  const int width = bias.features.width / heads;
  const Row features = read(bias.features.slice(head * width, width));
  double sum = 0;
  for (int i = 0; i < width; ++i)
    sum += features[i] * program_.vector(bias.table)[(i + 1) * bias.extent - 1 - distance];
  return sum;
}

void TokenPass::run(const Attention& op) {
  const KvCache& cache = program_.caches[op.cache];
  const Row queries = read_heads(op.queries, cache.key_width, op.query_transform);
  const int heads = op.queries.width / cache.key_width;
  const double growth = op.position_scale ? op.position_scale->at(position_) : 1;
  std::vector<int> positions;
  std::vector<std::span<double>> seen;
  for (int position = 0; position < span_.position + span_.tokens; ++position) {
    if (!sees(op, position)) continue;
    positions.push_back(position);
    seen.push_back(state_.cached(op.cache, span_, position));
  }

  Row out = op.continues ? read(op.out) : Row(op.out.width);
  for (int head = 0; head < heads; ++head) {
    const int cache_head = head / (heads / cache.heads);
    Row scores(seen.size());
    for (size_t t = 0; t < seen.size(); ++t) {
      scores[t] =
          op.scale * growth * dot(part(queries, head, cache.key_width), part(seen[t], cache_head, cache.key_width));
      if (op.distance_bias) scores[t] += growth * bias_of(*op.distance_bias, head, heads, position_ - positions[t]);
      if (op.score_cap != 0) scores[t] = activate(scores[t], {Activation::kSoftCap, op.score_cap});
    }
    if (op.sinks) scores.push_back(program_.vector(op.sinks)[head]);
    if (op.token_sinks) scores.push_back(read(*op.token_sinks)[head]);
    if (scores.empty()) continue;
    const Row weights = softmax(scores);
    if (op.log_totals)
      write(op.log_totals->slice(head, 1), {std::ranges::max(scores) - same_math::log(std::ranges::max(weights))});

    const auto result = part(out, head, cache.value_width);
    for (double& feature : result) feature *= weights.back();  // the sink's value
    for (size_t t = 0; t < seen.size(); ++t) {
      const double* value = &seen[t][cache.heads * cache.key_width + cache_head * cache.value_width];
      for (int i = 0; i < cache.value_width; ++i) result[i] += weights[t] * value[i];
    }
    if (op.result_rope) rotate(result, program_.ropes[*op.result_rope], position_, coordinates_);
  }
  write(op.out, out);
}

}  // namespace quern::reference
