// What the recipes of tiny models, in recipes/, are written with.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "support/tiny_models.h"

namespace quern::test::recipes {

inline constexpr int kWidth = 64;
inline constexpr int kHidden = 96;
inline constexpr int kHeads = 4;
inline constexpr int kKvHeads = 2;
inline constexpr int kHead = 32;
inline constexpr int kNarrowHead = kWidth / kHeads;  // for families whose heads must add up to the model's width
inline constexpr int kExpertHidden = 32;
inline constexpr int kIndexerHeads = 8;  // so that a score is rarely 0, and ties with another
inline constexpr int kIndexerHead = 64;
inline constexpr int kStreams = 4;
inline constexpr int kOriginalContext = 32;  // shorter than the tests' prompts

struct Outline {
  enum Norms { kRms, kLayer, kLayerWithoutBias };
  int layers = 2;
  bool tied = false;
  int head = kHead;
  Norms norms = kRms;
  int experts = 5;
  const char* last_norm = "output_norm";
};

// Draws a model's weights from one seeded stream, so their values depend on the order in which they are added.
class Maker {
 public:
  explicit Maker(WeightType matrix_type) : matrix_type_(matrix_type) {}

  TinyModel model;
  int index = -1;  // of the layer to which tensors are added

  void start(const std::string& family, const Outline& outline = {}) {
    outline_ = outline;
    model.family = family;
    model.metadata.set("general.architecture", family);
    model.metadata.set("tokenizer.ggml.tokens", std::vector<std::string>(kTinyVocabulary, "t"));
    sizes({{"block_count", outline.layers}, {"embedding_length", kWidth}, {"context_length", kTinyContext}});
    sizes({{"feed_forward_length", kHidden}, {"attention.head_count", kHeads}, {"attention.head_count_kv", kKvHeads}});
    sizes({{"attention.key_length", outline.head}, {"attention.value_length", outline.head}});
    real(outline.norms == Outline::kRms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon", 1e-5F);
    matrix("token_embd", kWidth, kTinyVocabulary);
    if (!outline.tied) matrix("output", kWidth, kTinyVocabulary);
    if (outline.last_norm != nullptr) model_norm(outline.last_norm);
  }

  // Moves on to the next layer, if there is one, and gives it these norms.
  bool next_layer(std::initializer_list<const char*> norms = {"attn_norm", "ffn_norm"}) {
    if (++index == outline_.layers) return false;
    for (const char* name : norms) model_norm(name);
    return true;
  }
  bool next_layer_of_four_norms() {
    return next_layer({"attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm"});
  }

  // Keys.

  void sizes(std::initializer_list<std::pair<const char*, int>> keys) {
    for (const auto& [key, size] : keys) model.set(key, static_cast<uint32_t>(size));
  }
  void real(const char* key, float number) { model.set(key, number); }
  void list(const char* key, std::vector<int32_t> sizes) { model.set(key, std::move(sizes)); }
  void window() { sizes({{"attention.sliding_window", kTinyWindow}}); }
  void yarn(int original_context = kOriginalContext) {
    model.set("rope.scaling.type", std::string("yarn"));
    real("rope.scaling.factor", 4);
    sizes({{"rope.scaling.original_context_length", original_context}});
  }

  // Tensors.

  // Evenly spread within `reach` of `middle`.
  void numbers(const std::string& name, std::initializer_list<int64_t> sizes, float middle, float reach,
               WeightType type = WeightType::kF32) {
    Shape shape = {1, 1, 1, 1};
    std::ranges::copy(sizes, shape.begin());
    std::vector<float> values(shape[0] * shape[1] * shape[2]);
    for (float& value : values) value = middle + reach * (static_cast<float>(random_() >> 8) * 0x1p-23F - 1);
    model.tensors[whole_name(name)] = {type, shape, std::move(values)};
  }
  void matrix(const std::string& name, int columns, int rows, int count = 1) {
    numbers(name + ".weight", {columns, rows, count}, 0, std::sqrt(3.0F / columns), matrix_type_);
  }
  void norm(const std::string& name, int width = kWidth, float middle = 1) {
    numbers(name + ".weight", {width}, middle, middle / 4);
  }
  void bias(const std::string& name, int width) { numbers(name + ".bias", {width}, 0, 0.2F); }
  // One for each of these matrices.
  void biases(std::initializer_list<std::string> names) {
    for (const std::string& name : names) bias(name, model.tensors.at(whole_name(name + ".weight")).shape[1]);
  }
  void erase(const std::string& name) { model.tensors.erase(whole_name(name + ".weight")); }

  // Sublayers. A `head` of 0 is the outline's.

  void attention(int head = 0, int query_parts = 1, int heads = kHeads) {
    if (head == 0) head = outline_.head;
    matrix("attn_q", kWidth, heads * head * query_parts);
    matrix("attn_k", kWidth, kKvHeads * head);
    matrix("attn_v", kWidth, kKvHeads * head);
    matrix("attn_output", heads * head, kWidth);
  }
  void fused_attention(int kv_heads = kKvHeads) {
    matrix("attn_qkv", kWidth, (kHeads + 2 * kv_heads) * outline_.head);
    matrix("attn_output", kHeads * outline_.head, kWidth);
  }
  void qkv_biases() { biases({"attn_q", "attn_k", "attn_v"}); }
  void qk_norms(int head = 0, float middle = 1) {
    for (const char* name : {"attn_q_norm", "attn_k_norm"}) norm(name, head == 0 ? outline_.head : head, middle);
  }
  void qk_norms_across_heads(int kv_heads = kKvHeads) {
    norm("attn_q_norm", kHeads * outline_.head);
    norm("attn_k_norm", kv_heads * outline_.head);
  }
  void qk_norms_for_each_head() {
    numbers("attn_q_norm.weight", {outline_.head, kHeads}, 1, 0.5F);
    numbers("attn_k_norm.weight", {outline_.head, kKvHeads}, 1, 0.5F);
  }

  void feed_forward(const std::string& suffix = "", int hidden = kHidden, int width = kWidth, int count = 1) {
    matrix("ffn_gate" + suffix, width, hidden, count);
    ungated_feed_forward(suffix, hidden, width, count);
  }
  void ungated_feed_forward(const std::string& suffix = "", int hidden = kHidden, int width = kWidth, int count = 1) {
    matrix("ffn_up" + suffix, width, hidden, count);
    matrix("ffn_down" + suffix, hidden, width, count);
  }
  void fused_feed_forward() {
    matrix("ffn_up", kWidth, 2 * kHidden);
    matrix("ffn_down", kHidden, kWidth);
  }

  void experts(int width = kWidth, int hidden = kExpertHidden) {
    sizes({{"expert_count", outline_.experts}, {"expert_used_count", 2}});
    if (hidden != kHidden) sizes({{"expert_feed_forward_length", hidden}});
    numbers("ffn_gate_inp.weight", {kWidth, outline_.experts}, 0, 0.4F);
    feed_forward("_exps", hidden, width, outline_.experts);
  }
  void choice_bias() { bias("exp_probs_b", outline_.experts); }
  // A dense first layer, and then experts beside a shared one. With `sigmoid`, they are routed as in DeepSeek V3.
  void deepseek_feed_forward(bool sigmoid = true) {
    sizes({{"leading_dense_block_count", 1}, {"expert_shared_count", 1}});
    real("expert_weights_scale", 1.5F);
    if (index == 0) return feed_forward();
    experts();
    feed_forward("_shexp", kExpertHidden);
    if (!sigmoid) return;
    sizes({{"expert_gating_func", 2}});
    model.set("expert_weights_norm", true);
    choice_bias();
  }

  void mamba(int groups) {
    constexpr int kInner = 2 * kWidth;
    constexpr int kState = 16;
    constexpr int kScans = 4;
    const int channels = kInner + 2 * groups * kState;
    sizes({{"ssm.conv_kernel", 4}, {"ssm.inner_size", kInner}, {"ssm.state_size", kState}});
    sizes({{"ssm.time_step_rank", kScans}, {"ssm.group_count", groups}});
    matrix("ssm_in", kWidth, kInner + channels + kScans);
    numbers("ssm_conv1d.weight", {4, channels}, 0, 0.8F);
    biases({"ssm_conv1d"});
    numbers("ssm_dt.bias", {kScans}, -1, 1);
    numbers("ssm_a", {1, kScans}, -0.3F, 0.28F);
    numbers("ssm_d", {1, kScans}, 1, 0.5F);
    numbers("ssm_norm.weight", {kInner / groups, groups}, 1, 0.25F);
    matrix("ssm_out", kInner, kWidth);
  }

  void indexer_sizes(int top_k) {
    sizes({{"attention.indexer.head_count", kIndexerHeads}, {"attention.indexer.key_length", kIndexerHead}});
    sizes({{"attention.indexer.top_k", top_k}});
  }
  // Its queries come from a latent vector kHead wide.
  void lightning_indexer(int top_k) {
    indexer_sizes(top_k);
    matrix("indexer.attn_q_b", kHead, kIndexerHeads * kIndexerHead);
    matrix("indexer.proj", kWidth, kIndexerHeads);
  }
  void indexer_keys() {
    matrix("indexer.attn_k", kWidth, kIndexerHead);
    norm("indexer.k_norm", kIndexerHead);
    bias("indexer.k_norm", kIndexerHead);
  }
  void compressor_gates(const std::string& name, int width, int block) {
    matrix(name + "_gate", kWidth, width);
    numbers(name + "_ape.weight", {width, block}, 0, 1);
  }

  void mhc_weights(const std::string& name, int rows, int parts) {
    matrix(name + "_fn", kStreams * kWidth, rows);
    numbers(name + "_base.weight", {rows}, 0, 0.5F);
    numbers(name + "_scale.weight", {parts}, 1, 0.5F);
  }
  void mhc() {
    sizes({{"hyper_connection.count", kStreams}, {"hyper_connection.sinkhorn_iterations", 3}});
    real("hyper_connection.epsilon", 0.01F);  // enough to show in the logits
    for (const char* name : {"hc_attn", "hc_ffn"}) mhc_weights(name, (2 + kStreams) * kStreams, 3);
  }
  void swiglu_clamps() {
    std::vector<float> limits(outline_.layers, 1);
    limits.back() = 0.5F;
    model.set("swiglu_clamp_exp", limits);
    model.set("swiglu_clamp_shexp", std::vector<float>(outline_.layers, 1.5F));
  }

  // Makes the last layer that of an MTP head.
  void mtp_head() {
    index = outline_.layers - 1;
    sizes({{"nextn_predict_layers", 1}});
    matrix("nextn.eh_proj", 2 * kWidth, kWidth);
    for (const char* name : {"nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm"}) norm(name);
  }

 private:
  std::string whole_name(const std::string& name) const {
    return index < 0 ? name : fmt::format("blk.{}.{}", index, name);
  }
  void model_norm(const char* name) {
    norm(name);
    if (outline_.norms == Outline::kLayer) bias(name, kWidth);
  }

  WeightType matrix_type_;
  Outline outline_;
  std::mt19937 random_;
};

// Adds a recipe to the list when the program starts.
struct Recipe {
  enum Use {
    kQuick,     // only the tests of every family take it
    kThorough,  // all tests take it, since it uses an op in a way that no other such recipe does
  };
  Recipe(const char* name, void (*make)(Maker& m), Use use = kQuick);
};

}  // namespace quern::test::recipes
