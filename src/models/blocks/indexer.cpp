#include "models/blocks/indexer.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "models/blocks/attention.h"

namespace quern::models {
namespace {

constexpr std::string_view kTopK = "attention.indexer.top_k";
constexpr Range kBudget = {1, 1 << 16};

}  // namespace

IndexerSizes read_indexer_sizes(const Builder& layer) {
  const Keys& keys = layer.keys();
  return {keys.size("attention.indexer.head_count", kCount), keys.size("attention.indexer.key_length", kHeadWidth),
          keys.size(kTopK, kBudget)};
}

int read_top_blocks(const Builder& layer, int block) {
  const int tokens = layer.keys().size(kTopK, kBudget);
  if (tokens % block != 0) layer.keys().reject(kTopK, fmt::format("it must be whole blocks of {} tokens", block));
  return tokens / block;
}

Value choose_best(const Builder& layer, const IndexerKeys& keys, Indexer op, int count) {
  const Heads heads = {
      .cache = {.heads = 1, .key_width = keys.keys.width, .values_in_keys = true, .stride = keys.block},
      .key_transform = keys.transform};
  op.cache = store_kv(layer, heads, keys.keys, keys.keys.slice(0, 0));
  op.out = layer.value(count);
  layer.add(op);
  return op.out;
}

// The models also scale all scores alike, which changes no choice.
Value lightning_indexer(const Builder& layer, const IndexerInput& input, const IndexerKeys& keys,
                        std::optional<int> rope, int count) {
  const IndexerSizes sizes = read_indexer_sizes(layer);
  const Value queries = layer.linear(input.latent.in, input.latent.norm, "indexer.attn_q_b", sizes.heads * sizes.width);
  const Value weights = layer.linear(input.hidden.in, input.hidden.norm, "indexer.proj", sizes.heads);
  return choose_best(layer, keys, {.queries = queries, .query_transform = {.rope = rope}, .weights = weights}, count);
}

Norm read_indexer_key_norm(const Builder& layer) {
  const int width = read_indexer_sizes(layer).width;
  return {layer.vector("indexer.k_norm.weight", width), layer.vector("indexer.k_norm.bias", width), 1e-6F, true};
}

std::optional<Selection> shared_selection(const Builder& layer, bool own_by_default) {
  constexpr std::string_view kKey = "attention.indexer.types";
  const bool is_mtp = layer.index() >= layer.layers();
  if (is_mtp || layer.size(kKey, {0, 1}, own_by_default ? 1 : 0) == 1) return std::nullopt;
  // Some files fill these in for every layer.
  for (const char* name : {"indexer.attn_k", "indexer.k_norm", "indexer.attn_q_b", "indexer.proj",
                           "indexer_compressor_gate", "indexer_compressor_ape"})
    layer.ignore(name);
  std::optional<Selection> last;
  for (const Op& op : layer.program().ops) {
    if (const auto* attention = std::get_if<Attention>(&op)) last = attention->selection;
  }
  if (!last) layer.keys().reject(kKey, "the first layer with attention needs an indexer of its own");
  return last;
}

Value compress(const Builder& layer, const Branch& hidden, std::string_view name, Value in, int block, int width) {
  const Value gates = layer.linear(hidden.in, hidden.norm, fmt::format("{}_gate", name), in.width);
  const std::string bias = fmt::format("{}_ape.weight", name);
  const Value out = layer.value(width);
  layer.add(PoolBlocks{block, in, gates, layer.add_vector(bias, layer.floats(bias, {in.width, block})), out});
  return out;
}

}  // namespace quern::models
