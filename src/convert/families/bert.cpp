// BERT, RoBERTa, XLM-RoBERTa, Nomic's BERT and ModernBERT, alone or with a reranker's head.
#include "base/error.h"
#include "convert/blocks.h"
#include "convert/families.h"
#include "convert/sentence_modules.h"

namespace quern::convert {
namespace {

constexpr int64_t kMaxLayers = 4096;

struct Sizes {
  int64_t width;
  int64_t ffn;
  std::vector<Layer> layers;
};

// Nomic's own configs use GPT-2's names.
Sizes plan_encoder(const Json& config, const Json& epsilon, const std::string& table, const std::string& layers,
                   Plan& plan) {
  const Json depth = config["num_hidden_layers"].otherwise(config["n_layer"]);
  const Json heads = config["num_attention_heads"].otherwise(config["n_head"]);
  Sizes sizes = {config["hidden_size"].otherwise(config["n_embd"]).count(),
                 config["intermediate_size"].otherwise(config["n_inner"]).count()};
  if (depth.count() > kMaxLayers) depth.reject(fmt::format("must be at most {}", kMaxLayers));
  if (sizes.width % heads.count() != 0) heads.reject("must divide the model's width");
  config["is_decoder"].require_flag(false);
  config["position_embedding_type"].require_text("absolute");
  pass_over(config, {"tie_word_embeddings", "sbert_ce_default_activation_function"});
  plan.set("attention.causal", false);
  plan.set_count("block_count", depth.count());
  plan.set_count("embedding_length", sizes.width);
  plan.set_count("feed_forward_length", sizes.ffn);
  plan.set_count("attention.head_count", heads.count());
  plan.set("attention.layer_norm_epsilon", epsilon.positive());
  plan.add_embeddings(plan.model() + table, sizes.width, config["vocab_size"].count(), /*tied=*/true);
  for (int64_t index = 0; index < depth.count(); ++index) {
    sizes.layers.push_back(
        {index, sizes.width, fmt::format("blk.{}.", index), fmt::format("{}{}{}.", plan.model(), layers, index)});
  }
  // The heads with which it was pretrained, and buffers.
  for (const char* start : {"cls.", "lm_head.", "decoder."}) plan.ignore_starting(start);
  for (const char* end : {"position_ids", "token_type_ids", "inv_freq"}) plan.ignore_ending(end);
  return sizes;
}

Layer whole_model(const Sizes& sizes, const Plan& plan) { return {0, sizes.width, "", plan.model()}; }

// The first checkpoints call a norm's two vectors gamma and beta.
void add_layer_norm(const Layer& layer, const std::string& name, const std::string& source, Plan& plan) {
  const std::string from = layer.from + source;
  const bool is_old = plan.has(from + ".gamma");
  plan.add_vector(layer.to + name + ".weight", from + (is_old ? ".gamma" : ".weight"), layer.width);
  plan.add_vector(layer.to + name + ".bias", from + (is_old ? ".beta" : ".bias"), layer.width);
}

void add_token_types(const Json& config, int64_t width, Plan& plan) {
  const int64_t types = config["type_vocab_size"].count_or(2);
  plan.add_matrix("token_types.weight", plan.model() + "embeddings.token_type_embeddings.weight", width, types,
                  {.keep_f32 = true});
  plan.metadata().set("tokenizer.ggml.token_type_count", static_cast<uint32_t>(types));
}

void add_classifier(const std::string& hidden, const std::string& output, int64_t width, Plan& plan) {
  if (!plan.has(output + ".weight", {1, width}))
    fail("this checkpoint's classifier does not have exactly one label, so it is not a reranker");
  plan.add_linear("cls", hidden, width, width, plan.has(hidden + ".bias"), {.keep_f32 = true});
  plan.add_linear("cls.output", output, width, 1, /*bias=*/true, {.keep_f32 = true});
  plan.set("pooling_type", uint32_t{kRankPooling});
}

float rope_base(const Json& rope, const Json& old_base, float fallback) {
  rope["rope_type"].require_text("default");
  return rope["rope_theta"].otherwise(old_base).positive_or(fallback);
}

}  // namespace

void plan_bert(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(R"({"layer_norm_eps": 1e-12, "pad_token_id": 1})");
  config["hidden_act"].require_text("gelu");
  pass_over(config, {"pooler_fc_size", "pooler_num_attention_heads", "pooler_num_fc_layers", "pooler_size_per_head"});
  const Sizes sizes =
      plan_encoder(config, config["layer_norm_eps"], "embeddings.word_embeddings.weight", "encoder.layer.", plan);
  const auto& [width, ffn, layers] = sizes;
  // RoBERTa's positions begin after the id of its padding token.
  const int64_t skipped = config["model_type"].text() == "bert" ? 0 : config["pad_token_id"].count_from_zero_or(0) + 1;
  const Json positions = config["max_position_embeddings"];
  if (positions.count() <= skipped) positions.reject("must be above pad_token_id + 1");
  plan.set_count("context_length", positions.count() - skipped);
  plan.add_stack(
      "position_embd.weight",
      {{.stored = &plan.take(plan.model() + "embeddings.position_embeddings.weight", {positions.count(), width}),
        .columns = width,
        .rows = positions.count() - skipped,
        .first = skipped * width}},
      {.keep_f32 = true});
  add_token_types(config, width, plan);
  add_layer_norm(whole_model(sizes, plan), "token_embd_norm", "embeddings.LayerNorm", plan);
  for (const Layer& layer : layers) {
    const auto add = [&](const char* name, const char* source, int64_t inputs, int64_t outputs) {
      plan.add_linear(layer.to + name, layer.from + source, inputs, outputs, /*bias=*/true);
    };
    add("attn_q", "attention.self.query", width, width);
    add("attn_k", "attention.self.key", width, width);
    add("attn_v", "attention.self.value", width, width);
    add("attn_output", "attention.output.dense", width, width);
    add_layer_norm(layer, "attn_output_norm", "attention.output.LayerNorm", plan);
    add("ffn_up", "intermediate.dense", width, ffn);
    add("ffn_down", "output.dense", ffn, width);
    add_layer_norm(layer, "layer_output_norm", "output.LayerNorm", plan);
  }
  if (plan.has("classifier.weight")) add_classifier(plan.model() + "pooler.dense", "classifier", width, plan);
  if (plan.has("classifier.dense.weight")) add_classifier("classifier.dense", "classifier.out_proj", width, plan);
  plan.ignore_starting(plan.model() + "pooler.");
}

void plan_nomic_bert(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(R"({"layer_norm_epsilon": 1e-12, "max_trained_positions": 2048})");
  config["activation_function"].require_text("swiglu");
  config["hidden_act"].require_text("silu");
  config["causal"].require_flag(false);
  config["rotary_emb_fraction"].require_real(1);
  config["scale_attn_weights"].require_flag(true);
  // Its RoPE is scaled only beyond the length for which it was trained.
  pass_over(config, {"n_embd", "n_head", "n_inner", "n_layer", "n_positions", "layer_norm_epsilon", "rotary_emb_base",
                     "rotary_scaling_factor", "fused_bias_fc", "max_trained_positions"});
  const Sizes sizes = plan_encoder(config, config["layer_norm_eps"].otherwise(config["layer_norm_epsilon"]),
                                   "embeddings.word_embeddings.weight", "encoder.layers.", plan);
  const auto& [width, ffn, layers] = sizes;
  plan.set_count("context_length",
                 config["max_position_embeddings"].otherwise(config["max_trained_positions"]).count());
  plan.set("rope.freq_base", rope_base(config["rope_parameters"], config["rotary_emb_base"], 1000));
  add_token_types(config, width, plan);
  add_layer_norm(whole_model(sizes, plan), "token_embd_norm", "emb_ln", plan);
  for (const Layer& layer : layers) {
    add_projection(layer, "attn_qkv", "attn.Wqkv", width, 3 * width, plan);
    add_projection(layer, "attn_output", "attn.out_proj", width, width, plan);
    add_layer_norm(layer, "attn_output_norm", "norm1", plan);
    add_ffn(layer, {.size = ffn, .names = {"fc12", "fc11", "fc2"}}, plan);
    add_layer_norm(layer, "layer_output_norm", "norm2", plan);
  }
}

void plan_modern_bert(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(
      R"({"norm_eps": 1e-5, "local_attention": 128, "global_attn_every_n_layers": 3, "hidden_activation": "gelu"})");
  pass_over(config, {"layer_norm_eps", "decoder_bias", "sparse_pred_ignore_index", "classifier_bias"});
  const Sizes sizes = plan_encoder(config, config["norm_eps"], "embeddings.tok_embeddings.weight", "layers.", plan);
  const auto& [width, ffn, layers] = sizes;
  plan.set_count("context_length", config["max_position_embeddings"].count_or(8192));
  plan.set("hidden_activation", config["hidden_activation"].one_of({"gelu", "silu"}));
  plan.set("rope.freq_base",
           rope_base(config["rope_parameters"]["full_attention"], config["global_rope_theta"], 160000));
  plan.set("rope.freq_base_swa",
           rope_base(config["rope_parameters"]["sliding_attention"], config["local_rope_theta"], 10000));
  const int64_t period = config["global_attn_every_n_layers"].count();
  std::vector<bool> windowed = full_attention_layers(config, "sliding_attention", 1);
  for (const Layer& layer : layers)
    windowed[layer.index] = config["layer_types"] ? !windowed[layer.index] : layer.index % period != 0;
  plan.set_count("attention.sliding_window", config["local_attention"].count());
  plan.set("attention.sliding_window_pattern", windowed);

  add_norm(whole_model(sizes, plan), "token_embd_norm", "embeddings.norm", width, plan);
  for (const Layer& layer : layers) {
    if (layer.index > 0) add_norm(layer, "attn_norm", "attn_norm", width, plan);
    add_projection(layer, "attn_qkv", "attn.Wqkv", width, 3 * width, plan);
    add_projection(layer, "attn_output", "attn.Wo", width, width, plan);
    add_norm(layer, "ffn_norm", "mlp_norm", width, plan);
    add_projection(layer, "ffn_up", "mlp.Wi", width, 2 * ffn, plan);
    add_projection(layer, "ffn_down", "mlp.Wo", ffn, width, plan);
  }
  add_norm(whole_model(sizes, plan), "output_norm", "final_norm", width, plan);

  const Json pooling = config["classifier_pooling"];
  const Json activation = config["classifier_activation"];
  if (!plan.has("classifier.weight")) return plan.ignore_starting("head.");
  add_classifier("head.dense", "classifier", width, plan);
  plan.add_vector("cls.norm.weight", "head.norm.weight", width);
  plan.set_count("classifier.pooling_type",
                 pooling && pooling.one_of({"cls", "mean"}) == "mean" ? kMeanPooling : kFirstPooling);
  if (activation) plan.set("classifier.activation", activation.one_of({"gelu", "silu", "tanh"}));
}

}  // namespace quern::convert
