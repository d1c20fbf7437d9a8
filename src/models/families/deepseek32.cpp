// DeepSeek V3.2 and GLM-5: DeepSeek V3 with sparse attention (DSA), in which an indexer chooses the tokens to be seen.
#include "models/blocks/decoder.h"
#include "models/blocks/latent_attention.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

constexpr RopeStyle kRope = {.pairing = Rope::Pairing::kAdjacent, .yarn_scales_scores = true};

bool is_glm(const Builder& layer) { return layer.program().family == kGlmDsa.name; }

// Early files of GLM-5.2 do not say that most of its layers share an indexer. It is known by its context.
bool has_indexer_by_default(const Builder& layer) {
  const bool is_glm_5_2 = is_glm(layer) && layer.program().trained_context >= 1 << 20;
  return !is_glm_5_2 || layer.index() < 2 || layer.index() % 4 == 2;
}

Selection select_tokens(const Builder& layer, const IndexerInput& input) {
  if (const auto shared = shared_selection(layer, has_indexer_by_default(layer))) return *shared;
  const IndexerSizes sizes = read_indexer_sizes(layer);
  RopeStyle style = kRope;
  if (!is_glm(layer)) style.pairing = Rope::Pairing::kNeox;
  const int rope = add_rope(layer.model(), style, sizes.width);
  const IndexerKeys keys = {layer.linear(input.hidden.in, input.hidden.norm, "indexer.attn_k", sizes.width),
                            {read_indexer_key_norm(layer), rope}};
  return {lightning_indexer(layer, input, keys, rope, sizes.top_k)};
}

Value attention(const Builder& layer, const Branch& branch) {
  // An MTP head only guesses, so it can do without an indexer that its file lacks.
  const bool is_dense = layer.index() >= layer.layers() && !layer.has("indexer.attn_k.weight");
  const LatentStyle style = {.rope = kRope, .select = is_dense ? nullptr : select_tokens};
  return add_output(layer, branch, latent_attention(layer, style, branch.in, branch.norm), "attn_output");
}

Decoder describe() { return {.attention = attention, .moe = kDeepSeek3Experts}; }

void build(const Builder& model) { build_decoder(model, describe()); }
void add_mtp_layer(const Builder& layer, Value x) { add_decoder_layer(layer, describe(), x); }

}  // namespace

const Family kDeepSeek32 = {"deepseek32", build, 1e-6F, add_mtp_layer};
const Family kGlmDsa = {"glm-dsa", build, {}, add_mtp_layer};

}  // namespace quern::models
