// DeepSeek V4: hyper-connections, and attention in which one vector is the key and the value of all heads. One softmax
// covers a window of tokens and, in most layers, entries that each compress a block of tokens.
#include <utility>

#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/hyper_connections.h"
#include "models/blocks/indexer.h"
#include "models/blocks/mtp.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

// Short blocks overlap, and an indexer chooses among them. A token sees every long one.
constexpr int kShortBlock = 4;
constexpr int kLongBlock = 128;

// 0 in a layer that has only its window.
int read_block(const Builder& layer) {
  constexpr std::string_view kKey = "attention.compress_ratios";
  const int block = layer.size(kKey, kPositions.or_zero());
  if (block != 0 && block != kShortBlock && block != kLongBlock)
    layer.keys().reject(kKey, fmt::format("a ratio must be 0, {} or {}", kShortBlock, kLongBlock));
  return block;
}

// It turns a head's last features. Only the layers that compress are scaled, and YaRN leaves their magnitude alone.
Rope read_layer_rope(const Builder& layer, int head_width) {
  const Keys& keys = layer.keys();
  Rope rope = read_rope(layer.model(), kAdjacentRope, head_width,
                        read_rope_base(keys, "attention.compress_rope_freq_base", 160000));
  if (read_block(layer) == 0)
    rope =
        read_plain_rope(layer.model(), rope.pairing, 2 * rope.pairs(), read_rope_base(keys, "rope.freq_base", 10000));
  rope.magnitude = 1;
  rope.offset = head_width - 2 * rope.pairs();
  return rope;
}

int add_inverse_rope(const Builder& layer, Rope rope) {
  for (double& turns : rope.turns_per_position) turns = -turns;
  return add_rope(layer, std::move(rope));
}

// Each block's entry, for the attention or for its indexer.
IndexerKeys compress_blocks(const Builder& layer, const Branch& branch, std::string_view name, int width) {
  const int block = read_block(layer);
  const Value each =
      layer.linear(branch.in, branch.norm, fmt::format("{}_kv", name), block == kShortBlock ? 2 * width : width);
  return {compress(layer, branch, name, each, block, width),
          {layer.rms_norm(fmt::format("{}_norm", name), width),
           add_block_rope(layer, read_layer_rope(layer, width), block)},
          block};
}

// An op that has yet to be added.
Attention attention_to_blocks(const Builder& layer, Heads heads, const IndexerInput& input, const Attention& window) {
  const IndexerKeys entries = compress_blocks(layer, input.hidden, "attn_compressor", heads.cache.key_width);
  heads.cache.windowed = false;
  heads.cache.stride = entries.block;
  heads.key_transform = entries.transform;

  Attention op = window;
  op.cache = store_kv(layer, heads, entries.keys, entries.keys);
  op.sinks.reset();
  op.token_sinks = std::exchange(op.log_totals, std::nullopt);
  op.continues = true;
  if (entries.block == kShortBlock) {
    const IndexerSizes sizes = read_indexer_sizes(layer);
    const IndexerKeys keys = compress_blocks(layer, input.hidden, "indexer_compressor", sizes.width);
    const int rope = add_rope(layer, read_layer_rope(layer, sizes.width));
    op.selection = Selection{lightning_indexer(layer, input, keys, rope, sizes.top_k)};
  }
  return op;
}

// Each group of heads has a narrow matrix of its own.
Value project_output(const Builder& layer, const Branch& branch, Value results, int heads) {
  constexpr std::string_view kKey = "attention.output_group_count";
  const int groups = layer.keys().size(kKey, kCount);
  if (heads % groups != 0) layer.keys().reject(kKey, fmt::format("it must divide the {} heads", heads));
  const Value narrow = layer.value(groups * layer.keys().size("attention.output_lora_rank", kHeadWidth));
  add_per_head(layer, layer.product("attn_output_a", results.width / groups, narrow.width), groups, results, narrow);
  return add_output(layer, branch, narrow, "attn_output_b");
}

Value attention(const Builder& layer, const Branch& branch) {
  const Keys& keys = layer.keys();
  Heads heads = read_heads(layer);
  const int width = heads.cache.key_width;
  if (heads.cache.heads != 1) keys.reject("attention.head_count_kv", "it must be 1");
  if (heads.cache.value_width != width) keys.reject("attention.value_length", "it must equal the keys' length");
  heads.cache.windowed = heads.cache.values_in_keys = true;
  heads.query_transform.norm = Norm{.epsilon = layer.epsilon()};
  heads.key_transform.norm = layer.rms_norm("attn_kv_a_norm", width);
  heads.sinks = layer.vector("attn_sinks.weight", heads.count);
  const Rope rope = read_layer_rope(layer, width);
  heads.set_rope(add_rope(layer, rope));

  Linear inputs = {branch.in, branch.norm};
  const Value latent = layer.project(inputs, "attn_q_a", keys.size("attention.q_lora_rank", kHeadWidth));
  const Value kv = layer.project(inputs, "attn_kv", width);
  layer.add(std::move(inputs));
  const int cache = store_kv(layer, heads, kv, kv);
  const Norm latent_norm = layer.rms_norm("attn_q_a_norm", latent.width);
  const Value queries = layer.linear(latent, latent_norm, "attn_q_b", heads.query_width());

  Attention op = attention_op(layer, heads, queries, cache);
  if (read_block(layer) > 0) {
    op.log_totals = layer.value(heads.count);
    const Attention to_blocks = attention_to_blocks(layer, heads, {branch, {latent, latent_norm}}, op);
    layer.add(std::exchange(op, to_blocks));
  }
  // Values are turned like the keys that they are, so this leaves each turned by its distance from the token.
  op.result_rope = add_inverse_rope(layer, rope);
  layer.add(op);
  return project_output(layer, branch, op.out, heads.count);
}

// In the first layers, each token has fixed experts.
Value feed_forward(const Builder& layer, const Branch& branch) {
  const Keys& keys = layer.keys();
  layer.ignore("exp_probs_b_vl");  // routes the rows of images
  const int experts = keys.size("expert_count", kCount);
  VectorId table;
  if (layer.index() < keys.size("hash_layer_count", kCount.or_zero())) {
    constexpr std::string_view kName = "ffn_gate_tid2eid.weight";
    const Shape shape = {layer.size("expert_used_count", {1, experts}), layer.vocabulary(), 1, 1};
    table = layer.add_vector(kName, layer.indices(kName, shape, experts));
  }
  return clamped_feed_forward(layer, branch, Routing::kRootOfSoftplus, table);
}

// Early files state the number of MTP layers, but neither hold nor count them.
int count_layers(const Builder& model) {
  const bool has_more = !has_mtp_head(model) && model.layer(model.layers()).has("attn_norm.weight");
  return has_more ? model.keys().size("block_count", kCount) : model.layers();
}

void build(const Builder& model) {
  model.program().window = model.keys().size("attention.sliding_window", kPositions);
  read_indexer_sizes(model);  // which a file states even if no layer has an indexer
  Value streams = embed_streams(model);
  for (int index = 0, layers = count_layers(model); index < layers; ++index) {
    streams = add_mhc_sublayer(model.layer(index), streams, "attn", attention);
    streams = add_mhc_sublayer(model.layer(index), streams, "ffn", feed_forward);
  }
  add_head(model, mhc_output(model, streams), model.rms_norm("output_norm"));
}

}  // namespace

const Family kDeepSeek4 = {"deepseek4", build, 1e-6F};

}  // namespace quern::models
