// Gemma 4's assistant: a few narrow layers with no keys or values of their own. They read the model's last windowed and
// last global cache, always from the position of the last verified token.
#include <cmath>

#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/drafters/target.h"

namespace quern::models {
namespace {

Heads read_layer_heads(const Builder& layer) {
  const Keys& keys = layer.keys();
  const bool windowed = layer.size("attention.sliding_window_pattern", {0, 1}) == 1;
  Heads heads = read_heads(layer, windowed ? "_swa" : "");
  const int width = heads.cache.key_width;
  heads.cache.windowed = windowed;
  heads.scale = 1;
  heads.query_transform.norm = layer.rms_norm("attn_q_norm", width);
  heads.set_rope(windowed ? add_plain_rope(layer.model(), Rope::Pairing::kNeox,
                                           read_rope_width(keys, "rope.dimension_count_swa", width),
                                           read_rope_base(keys, "rope.freq_base_swa", 1e4))
                          : add_rope(layer.model(), Rope::Pairing::kNeox, width, 1e6));
  // The model has not yet run that token.
  heads.mask.reach = Attention::Reach::kBeforeItself;
  return heads;
}

int find_cache(const Builder& layer, const Heads& heads) {
  const std::vector<KvCache>& caches = layer.program().caches;
  auto cache = static_cast<int>(caches.size()) - 1;
  while (cache >= 0 && caches[cache].windowed != heads.cache.windowed) --cache;
  if (cache < 0 || heads.count % caches[cache].heads != 0 || caches[cache].key_width != heads.cache.key_width ||
      caches[cache].value_width != heads.cache.value_width) {
    fail("the model has no cache that suits its layer {}; the drafter is for another", layer.index());
  }
  return cache;
}

void add_layer(const Builder& layer, Value x) {
  const Heads heads = read_layer_heads(layer);
  const Value queries = layer.linear(x, layer.rms_norm("attn_norm"), "attn_q", heads.query_width());
  const Value attended = attend(layer, heads, queries, find_cache(layer, heads));
  add_normed(layer, layer.linear(attended, {}, "attn_output", x.width), "post_attention_norm", x);
  const Value fed = dense(layer, {x, layer.rms_norm("ffn_norm")}, kGeGlu);
  add_normed(layer, fed, "post_ffw_norm", x, layer.scalar("layer_output_scale.weight"));
}

}  // namespace

void add_gemma4_assistant(const Builder& drafter, Target& target) {
  Program& program = drafter.program();
  const int width = target.width();
  if (program.family != "gemma4") fail("it drafts for Gemma 4, but the model's family is {}", program.family);
  if (drafter.keys().size("embedding_length_out", kWidth) != width)
    drafter.keys().reject("embedding_length_out",
                          fmt::format("the model is {} wide; the drafter is for another", width));

  TrainedDrafter& trained = target.begin_draft_ops();
  trained.hidden = program.embedding;
  trained.stays_in_place = true;
  const Value both = drafter.value(2 * width);
  drafter.add(target.model_embedding(both.slice(0, width), std::sqrt(static_cast<float>(width))));
  drafter.add(Elementwise{.in = program.embedding, .out = both.slice(width, width)});
  const Value x = drafter.linear(both, {}, "nextn.pre_projection", drafter.width());
  for (int index = 0; index < drafter.layers(); ++index) add_layer(drafter.layer(index), x);

  // Its own table serves only as its head.
  Linear outputs = {x, drafter.rms_norm("output_norm")};
  trained.logits = drafter.project(outputs, "token_embd", program.vocabulary());
  outputs.projections.push_back(
      {.product = drafter.product("nextn.post_projection", x.width, width), .out = program.embedding});
  drafter.add(std::move(outputs));
}

}  // namespace quern::models
