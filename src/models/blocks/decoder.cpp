#include "models/blocks/decoder.h"

#include "base/error.h"
#include "models/blocks/ends.h"

namespace quern::models {
namespace {

Norm read_norm(const Builder& layer, const Decoder& decoder, std::string_view name) {
  if (decoder.norm == NormKind::kLayer) return layer.layer_norm(name);
  Norm norm = decoder.norm == NormKind::kLayerWithoutWeights ? Norm{.epsilon = layer.epsilon()} : layer.rms_norm(name);
  norm.center = decoder.norm != NormKind::kRms;
  return norm;
}

Norm layer_norm_of_each(const Builder& layer, std::string_view name, int head_width, int heads) {
  return {.weight = layer.add_vector(name, layer.floats(name, {head_width, heads})),
          .epsilon = layer.epsilon(),
          .center = true,
          .per_run = true};
}

void read_head_norms(const Builder& layer, QkNorm kind, Heads& heads) {
  const int width = heads.cache.key_width;
  switch (kind) {
    case QkNorm::kNone: break;
    case QkNorm::kEachHead:
    case QkNorm::kAfterRope:
      read_qk_norms(layer, heads);
      heads.query_transform.rope_first = heads.key_transform.rope_first = kind == QkNorm::kAfterRope;
      break;
    case QkNorm::kAllHeads:
      heads.all_queries_norm = layer.rms_norm("attn_q_norm", heads.query_width());
      heads.all_keys_norm = layer.rms_norm("attn_k_norm", heads.key_width());
      break;
    case QkNorm::kLayerNormEach:
      heads.query_transform.norm = layer_norm_of_each(layer, "attn_q_norm.weight", width, heads.count);
      heads.key_transform.norm = layer_norm_of_each(layer, "attn_k_norm.weight", width, heads.cache.heads);
      break;
  }
}

bool has_window(const Builder& layer, const Windows& windows) {
  const Program& program = layer.program();
  // Files of families that window every layer or none state a window that can never fill, to mean none.
  return is_windowed(layer, windows.period, windows.default_size, windows.first_is_global) &&
         (windows.period > 0 || program.window < program.trained_context);
}

bool has_rope(const Builder& layer, RopeLayers layers, bool windowed) {
  if (layers == RopeLayers::kWindowed) return windowed || layer.program().window == 0;
  if (layers == RopeLayers::kThreeInFour) {
    return layer.size("attention.rope_pattern", {0, 1}, (layer.index() + 1) % 4 != 0 ? 1 : 0) == 1;
  }
  return layers == RopeLayers::kAll;
}

int add_layer_rope(const Builder& model, const Decoder& decoder, const KvCache& cache) {
  if (!cache.windowed) return add_rope(model, decoder.rope, cache.key_width);
  const Keys& keys = model.keys();
  const float global_base = read_rope_base(keys, "rope.freq_base", decoder.rope.default_base);
  const float base = read_rope_base(keys, "rope.freq_base_swa", decoder.windows->default_base.value_or(global_base));
  if (!decoder.windows->plain_rope) return add_rope(model, decoder.rope, cache.key_width, base);
  const std::string_view width =
      keys.has("rope.dimension_count_swa") ? "rope.dimension_count_swa" : "rope.dimension_count";
  return add_plain_rope(model, decoder.rope.pairing, read_rope_width(keys, width, cache.key_width), base);
}

Heads read_layer_heads(const Builder& layer, const Decoder& decoder) {
  Heads heads = read_heads(layer);
  heads.cache.windowed = decoder.windows && has_window(layer, *decoder.windows);
  heads.gate = decoder.attention_gate;
  read_head_norms(layer, decoder.qk_norm, heads);
  if (has_rope(layer, decoder.rope_layers, heads.cache.windowed)) {
    heads.set_rope(add_layer_rope(layer.model(), decoder, heads.cache));
  }
  if (decoder.adjust_heads != nullptr) decoder.adjust_heads(layer, heads);
  return heads;
}

Branch open_branch(const Builder& layer, const Decoder& decoder, std::string_view norm, Value x, bool adds) {
  Branch branch = {.in = x, .scale = decoder.residual_scale};
  if (decoder.norm_place != NormPlace::kAfter) branch.norm = read_norm(layer, decoder, norm);
  if (adds) branch.sum = x;
  return branch;
}

Value mix_tokens(const Builder& layer, const Decoder& decoder, Value x, bool adds) {
  const bool recurs = decoder.recurrence != nullptr && layer.size("attention.head_count_kv", kCount.or_zero()) == 0;
  if (const Sublayer own = recurs ? decoder.recurrence : decoder.attention) {
    return own(layer, open_branch(layer, decoder, decoder.attention_norm, x, adds));
  }
  const Heads heads = read_layer_heads(layer, decoder);
  const Branch branch = open_branch(layer, decoder, decoder.attention_norm, x, adds);
  return add_output(layer, branch, self_attention(layer, heads, x, branch.norm), "attn_output");
}

Value feed_forward(const Builder& layer, const Decoder& decoder, Value x, bool adds) {
  const Branch branch = open_branch(layer, decoder, decoder.ffn_norm, x, adds);
  if (!decoder.moe || !has_experts(layer)) return dense(layer, branch, decoder.gating);
  return mixture(layer, read_moe_config(layer, *decoder.moe), branch);
}

void add_with_norm(const Builder& layer, const Decoder& decoder, Value result, std::string_view name, Value x) {
  Norm norm = read_norm(layer, decoder, name);
  norm.epsilon = decoder.epsilon_after.value_or(norm.epsilon);
  layer.add(Elementwise{.in = result, .norm = norm, .plus = x, .out = x});
}

}  // namespace

void add_decoder_layer(const Builder& layer, const Decoder& decoder, Value x) {
  if (decoder.parallel) {
    const Value mixed = mix_tokens(layer, decoder, x, /*adds=*/false);
    feed_forward(layer, decoder, x, /*adds=*/true);
    layer.add(Elementwise{.in = mixed, .plus = x, .out = x});
  } else if (decoder.norm_place == NormPlace::kBefore) {
    mix_tokens(layer, decoder, x, /*adds=*/true);
    feed_forward(layer, decoder, x, /*adds=*/true);
  } else {
    add_with_norm(layer, decoder, mix_tokens(layer, decoder, x, /*adds=*/false), "post_attention_norm", x);
    add_with_norm(layer, decoder, feed_forward(layer, decoder, x, /*adds=*/false), "post_ffw_norm", x);
  }
}

void build_decoder(const Builder& model, const Decoder& decoder) {
  const Value x = model.value(model.width());
  Embed embedding = read_embedding(model, x, decoder.embedding_scale);
  if (decoder.learned_positions) {
    model.program().context_is_fixed = true;
    embedding.positions = model.matrix("position_embd", x.width, model.program().trained_context);
  }
  model.add(std::move(embedding));
  if (decoder.norms_embedding) model.add(Elementwise{.in = x, .norm = Norm{.epsilon = model.epsilon()}, .out = x});

  for (int index = 0; index < model.layers(); ++index) add_decoder_layer(model.layer(index), decoder, x);
  add_head(model, x, read_norm(model, decoder, "output_norm"), decoder.logit_cap, decoder.logit_scale);
}

void clamp_qkv(const Builder& layer, Heads& heads) {
  const float limit = layer.keys().factor("attention.clamp_kqv", 0);
  if (limit > 0) heads.clamp = {Activation::kClamp, limit};
}

}  // namespace quern::models
