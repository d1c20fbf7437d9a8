// The indexers of sparse attention, which score a sequence's tokens or blocks of tokens and choose the best.
#pragma once

#include "models/blocks/branch.h"

namespace quern::models {

struct IndexerSizes {
  int heads = 0;
  int width = 0;  // of a head
  int top_k = 0;
};

IndexerSizes read_indexer_sizes(const Builder& layer);
// The budget in blocks, where `top_k` counts tokens.
int read_top_blocks(const Builder& layer, int block);

// One key for every `block` tokens, which the last of them stores.
struct IndexerKeys {
  Value keys;
  HeadTransform transform;
  int block = 1;
};

// Stores the keys, and returns the numbers of the best `count`. `op` has only its queries and their weights so far.
Value choose_best(const Builder& layer, const IndexerKeys& keys, Indexer op, int count);

// The input of a sublayer, and the latent vector from which it makes its queries.
struct IndexerInput {
  Branch hidden;
  Branch latent;
};

// `choose_best` for DeepSeek's lightning indexer, whose queries come from the latent vector and weigh their heads.
Value lightning_indexer(const Builder& layer, const IndexerInput& input, const IndexerKeys& keys,
                        std::optional<int> rope, int count);
// The LayerNorm of that indexer's keys in DeepSeek V3.2 and GLM.
Norm read_indexer_key_norm(const Builder& layer);

// Nothing if the layer has an indexer of its own, which `attention.indexer.types` says, or else `own_by_default`.
// Otherwise what the last indexer chose.
std::optional<Selection> shared_selection(const Builder& layer, bool own_by_default = true);

// Averages of `in` over blocks, `width` wide, by the gates NAME_gate(hidden) + NAME_ape. See PoolBlocks.
Value compress(const Builder& layer, const Branch& hidden, std::string_view name, Value in, int block, int width);

}  // namespace quern::models
