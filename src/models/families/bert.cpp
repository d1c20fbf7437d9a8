// BERT, RoBERTa and Nomic's BERT: encoders that normalise the stream after each sublayer has been added to it.
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void normalize(const Builder& layer, std::string_view name, Value x) {
  layer.add(Elementwise{.in = x, .norm = layer.layer_norm(name), .out = x});
}

void build(const Builder& model, bool has_rope, Gating gating) {
  const Value x = model.value(model.width());
  Embed embedding = read_embedding(model, x);
  if (model.has("token_types.weight"))
    embedding.types = model.matrix("token_types", x.width, model.rows("token_types"));
  if (!has_rope) {
    model.program().context_is_fixed = true;
    embedding.positions = model.matrix("position_embd", x.width, model.program().trained_context);
  }
  model.add(std::move(embedding));
  normalize(model, "token_embd_norm", x);

  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);
    Heads heads = read_heads(layer);
    if (has_rope) heads.set_rope(add_rope(model, Rope::Pairing::kNeox, heads.cache.key_width));
    layer.add_linear(self_attention(layer, heads, x, std::nullopt), "attn_output", x);
    normalize(layer, "attn_output_norm", x);
    dense(layer, {.in = x, .sum = x}, gating);
    normalize(layer, "layer_output_norm", x);
  }
  add_head(model, x, std::nullopt);
}

}  // namespace

const Family kBert = {
    .name = "bert", .build = [](const Builder& model) { build(model, false, kExactGelu); }, .is_encoder = true};
const Family kNomicBert = {
    .name = "nomic-bert", .build = [](const Builder& model) { build(model, true, kSwiGlu); }, .is_encoder = true};

}  // namespace quern::models
