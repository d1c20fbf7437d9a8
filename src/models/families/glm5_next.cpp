// GLM-5.3-Flash: Kimi Linear's two mixers between DeepSeek V4's hyper-connections. The latent attention is sparse, with
// an indexer that chooses blocks of tokens.
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/hyper_connections.h"
#include "models/blocks/kimi.h"
#include "models/blocks/latent_attention.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

Selection select_blocks(const Builder& layer, const IndexerInput& input) {
  if (const auto shared = shared_selection(layer)) return *shared;
  const int block = layer.keys().size("attention.indexer.kpool", kCount);
  const int width = read_indexer_sizes(layer).width;
  const Value each = layer.linear(input.hidden.in, input.hidden.norm, "indexer.attn_k", width);
  layer.add(Elementwise{.in = each, .norm = read_indexer_key_norm(layer), .out = each});
  const IndexerKeys keys = {.keys = compress(layer, input.hidden, "indexer_compressor", each, block, width),
                            .block = block};
  return {lightning_indexer(layer, input, keys, {}, read_top_blocks(layer, block)), block,
          layer.keys().flag("attention.indexer.kpool_select_tail", true)};
}

Value attention(const Builder& layer, const Branch& branch, bool sparse) {
  const LatentStyle style = {.epsilon = layer.epsilon(), .select = sparse ? select_blocks : nullptr};
  return add_output(layer, branch, latent_attention(layer, style, branch.in, branch.norm), "attn_output");
}

Value mixer(const Builder& layer, const Branch& branch) {
  if (!is_delta_attention(layer)) return attention(layer, branch, /*sparse=*/true);
  return add_output(layer, branch, delta_attention(layer, branch.in, *branch.norm, KimiGates::kLowRank), "attn_output");
}

Value feed_forward(const Builder& layer, const Branch& branch) {
  return clamped_feed_forward(layer, branch, Routing::kSigmoid);
}

void build(const Builder& model) {
  Value streams = embed_streams(model);
  for (int index = 0; index < model.layers(); ++index) {
    streams = add_mhc_sublayer(model.layer(index), streams, "attn", mixer);
    streams = add_mhc_sublayer(model.layer(index), streams, "ffn", feed_forward);
  }
  add_head(model, mean_of_streams(model, streams), model.rms_norm("output_norm"));
}

// It has one stream. It sees every token, since a draft's guesses could not be taken back out of the indexer's sums.
void add_mtp_layer(const Builder& layer, Value x) {
  attention(layer, residual(x, layer.rms_norm("attn_norm")), /*sparse=*/false);
  feed_forward(layer, residual(x, layer.rms_norm("ffn_norm")));
}

}  // namespace

const Family kGlm5Next = {"glm5-next", build, {}, add_mtp_layer};

}  // namespace quern::models
