// Qwen3.8-Flash-Next: Qwen3.5's sublayers between gated hyper-connections, with n-gram embeddings before one layer. The
// attention is sparse (QSA), with an indexer that chooses blocks of tokens.
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "models/blocks/delta_net.h"
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/gated_attention.h"
#include "models/blocks/hyper_connections.h"
#include "models/blocks/indexer.h"
#include "models/blocks/ngram_embedding.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

// 0 in a layer that sees every token.
int read_block(const Builder& layer) { return layer.size("attention.compress_ratios", kCount.or_zero(), 0); }

// A block's key is the mean of its tokens' keys.
Selection select_blocks(const Builder& layer, const Branch& branch, int rope) {
  const IndexerSizes sizes = read_indexer_sizes(layer);
  const int block = read_block(layer);
  const int turned = 2 * layer.program().ropes[rope].pairs();
  if (sizes.width < turned)
    layer.keys().reject("attention.indexer.key_length", fmt::format("RoPE turns {} features", turned));

  Linear inputs = {branch.in, branch.norm};
  const Value queries = layer.project(inputs, "indexer.q_proj", sizes.heads * sizes.width);
  const Value each = layer.project(inputs, "indexer.k_proj", sizes.width);
  layer.add(std::move(inputs));
  const IndexerKeys keys = {
      layer.value(sizes.width),
      {layer.rms_norm("indexer.k_norm", sizes.width), add_block_rope(layer, layer.program().ropes[rope], block)},
      block};
  layer.add(PoolBlocks{.block = block, .in = each, .out = keys.keys});
  const Indexer op = {.queries = queries, .query_transform = {layer.rms_norm("indexer.q_norm", sizes.width), rope}};
  return {choose_best(layer, keys, op, read_top_blocks(layer, block)), block, /*with_tail=*/true};
}

Value mixer(const Builder& layer, const Branch& branch) {
  const bool is_sparse = read_block(layer) > 0;
  if (is_delta_net(layer)) return delta_net(layer, branch, ValueHeads::kInterleaved, {Activation::kSigmoid});
  if (is_sparse) return gated_attention(layer, branch, select_blocks);
  for (const char* name : {"indexer.q_proj", "indexer.k_proj", "indexer.q_norm", "indexer.k_norm"}) layer.ignore(name);
  return gated_attention(layer, branch);
}

Value feed_forward(const Builder& layer, const Branch& branch) {
  return mixture(layer, read_moe_config(layer, kQwenNextExperts), branch);
}

int read_rank(const Builder& layer) { return layer.keys().size("hyper_connection.low_rank", kHeadWidth); }

// The matrices that read all streams at once are divided by their number.
Value project_streams(const Builder& layer, Linear& linear, const Product& product, Activation::Kind activation) {
  Product scaled = layer.scaled(product, static_cast<float>(layer.width()) / static_cast<float>(linear.in.width));
  scaled.activation = {activation};
  return layer.project(linear, std::move(scaled));
}

// The mean of the normed streams, gated feature by feature through a narrow layer. `linear` reads them, and is added.
Value gated_mean(const Builder& layer, Linear linear, const Product& down, std::string_view name) {
  const Value normed = linear.in;
  const Value narrow = project_streams(layer, linear, down, Activation::kSilu);
  layer.add(std::move(linear));
  const Value gates = layer.linear(narrow, {}, fmt::format("{}_up", name), normed.width);
  layer.add(Elementwise{.in = normed, .gate = gates, .gate_activation = {Activation::kSigmoid}, .out = normed});
  return mean_of_streams(layer, normed);
}

void add_sublayer(const Builder& layer, Value streams, const std::string& name, Sublayer sublayer) {
  const std::vector<Product> products =
      layer.stacked(name + "_down_inject", streams.width,
                    {{name + "_down", read_rank(layer)}, {name + "_inject", streams.width / layer.width()}});
  Linear linear = {normed_streams(layer, streams, name + "_norm")};
  const Value weights = project_streams(layer, linear, products[1], Activation::kSigmoid);
  const Value in = gated_mean(layer, std::move(linear), products[0], name);
  add_to_streams(layer, sublayer(layer, {.in = in, .scale = kResultWeightRange}), weights, streams);
}

void build(const Builder& model) {
  read_indexer_sizes(model);  // which a file states even if no layer has an indexer
  const Value streams = embed_streams(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);
    if (has_ngram_embedding(layer)) add_ngram_embedding(layer, streams);
    add_sublayer(layer, streams, "hc_attn", mixer);
    add_sublayer(layer, streams, "hc_ffn", feed_forward);
  }
  const Product down = model.product("output_hc_down", streams.width, read_rank(model));
  add_head(model, gated_mean(model, {normed_streams(model, streams, "output_hc_norm")}, down, "output_hc"), {});
}

}  // namespace

const Family kQwen4Exp = {"qwen4exp", build, 1e-6F};

}  // namespace quern::models
