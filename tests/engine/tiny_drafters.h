// Seeded random drafters for the tiny models, in llama.cpp's forms.
#pragma once

#include <cmath>
#include <fstream>

#include "engine/harness.h"
#include "engine/speculation/drafter.h"
#include "models/drafters/drafters.h"

namespace quern::test {

class DrafterMaker {
 public:
  // "eagle3", "dflash" or "assistant". With "-variant" after them, the first two have all that they may have.
  static TinyModel make(const std::string& name, int model_width, int model_layers) {
    DrafterMaker maker(model_width, {model_layers - 1, 0, model_layers / 2});
    const bool variant = name.ends_with("-variant");
    if (name.starts_with("eagle3")) maker.eagle3(variant);
    if (name.starts_with("dflash")) maker.dflash(variant);
    if (name == "assistant") maker.assistant();
    return std::move(maker.file_);
  }

 private:
  static constexpr int kHidden = 96;
  static constexpr int kHeads = 4;
  static constexpr int kKvHeads = 2;
  static constexpr int kHead = 32;
  static constexpr int kDraftVocabulary = 67;

  DrafterMaker(int model_width, std::vector<int32_t> layers) : model_width_(model_width), layers_(std::move(layers)) {}

  void sizes(std::initializer_list<std::pair<const char*, int>> keys) {
    for (const auto& [key, size] : keys) file_.set(key, static_cast<uint32_t>(size));
  }
  void numbers(const std::string& name, int columns, int rows, float middle, float reach) {
    std::vector<float> values(static_cast<size_t>(columns) * rows);
    for (float& value : values) value = middle + reach * (static_cast<float>(random_() >> 8) * 0x1p-23F - 1);
    file_.tensors[prefix_ + name + ".weight"] = {WeightType::kF32, {columns, rows, 1, 1}, std::move(values)};
  }
  void matrix(const std::string& name, int columns, int rows) {
    numbers(name, columns, rows, 0, std::sqrt(3.0F / columns));
  }
  void norm(const std::string& name, int width, float middle = 1) { numbers(name, width, 1, middle, middle / 4); }

  void start(const std::string& architecture, int layers, int width) {
    file_.family = architecture;
    file_.metadata.set("general.architecture", architecture);
    sizes({{"block_count", layers}, {"embedding_length", width}, {"context_length", kTinyContext}});
    sizes({{"feed_forward_length", kHidden}, {"attention.head_count", kHeads}, {"attention.head_count_kv", kKvHeads}});
    sizes({{"attention.key_length", kHead}, {"attention.value_length", kHead}});
    file_.set("attention.layer_norm_rms_epsilon", 1e-5F);
    file_.set("rope.freq_base", 500.0F);
    norm("output_norm", width);
  }

  void own_table_and_head(int width) {
    matrix("token_embd", width, kTinyVocabulary);
    matrix("output", width, kDraftVocabulary);
    std::vector<float> tokens(kDraftVocabulary);
    for (int i = 0; i < kDraftVocabulary; ++i) tokens[i] = i < 3 ? 2 - i : i * 3 / 2;
    file_.tensors["d2t"] = {kI64, {kDraftVocabulary, 1, 1, 1}, tokens};
  }

  void layer(int index, int width, int input_width, int head = kHead) {
    prefix_ = fmt::format("blk.{}.", index);
    norm("attn_norm", width);
    matrix("attn_q", input_width, kHeads * head);
    matrix("attn_output", kHeads * head, width);
    norm("ffn_norm", width);
    matrix("ffn_gate", width, kHidden);
    matrix("ffn_up", width, kHidden);
    matrix("ffn_down", kHidden, width);
  }

  void gemma_parts(int width) {
    norm("post_attention_norm", width);
    norm("post_ffw_norm", width);
    numbers("layer_output_scale", 1, 1, 0.8F, 0.1F);
  }

  void eagle3(bool variant) {
    const int width = variant ? 2 * model_width_ : model_width_;
    start("eagle3", 1, width);
    file_.set("target_layers", layers_);
    sizes({{"target_hidden_size", model_width_}});
    matrix("fc", 3 * model_width_, width);
    if (variant) {
      own_table_and_head(width);
      file_.set("norm_before_residual", true);
      file_.set("norm_before_fc", true);
      norm("enc.output_norm", 3 * model_width_);
      numbers("rope_freqs", kHead / 2, 1, 2, 1);
    }
    layer(0, width, 2 * width);
    norm("attn_norm_2", width);
    matrix("attn_k", 2 * width, kKvHeads * kHead);
    matrix("attn_v", 2 * width, kKvHeads * kHead);
  }

  void dflash(bool variant) {
    const int width = model_width_;
    start("dflash", 2, width);
    file_.set("target_layers", layers_);
    file_.metadata.set("tokenizer.ggml.mask_token_id", uint32_t{kTinyVocabulary - 1});
    sizes({{"block_size", 6}});
    matrix("fc", 3 * width, width);
    norm("enc.output_norm", width);
    if (variant) {
      own_table_and_head(width);
      sizes({{"attention.sliding_window", 7}, {"rope.dimension_count", kHead / 2}});
      file_.set("attention.sliding_window_pattern", std::vector{true, false});
      file_.set("attention.rope_pattern", std::vector{true, false});
      file_.set("hidden_activation", std::string("swigluoai"));
      file_.set("embedding_scale", 8.0F);
      file_.set("attention.scale", 0.3F);
      file_.set("attention.value_scale", 0.5F);
    }
    for (int index = 0; index < 2; ++index) {
      layer(index, width, width);
      norm("attn_q_norm", kHead);
      norm("attn_k_norm", kHead);
      matrix("attn_k", width, kKvHeads * kHead);
      if (!variant || index == 0) matrix("attn_v", width, kKvHeads * kHead);
      if (variant && index == 0) numbers("attn_sinks", kHeads, 1, 1, 1);
      if (variant && index == 1) gemma_parts(width);
    }
  }

  void assistant() {
    constexpr int kWidth = 32;
    start("gemma4-assistant", 2, kWidth);
    sizes({{"embedding_length_out", model_width_},
           {"nextn_predict_layers", 2},
           {"attention.sliding_window", kTinyWindow}});
    sizes({{"attention.key_length", 2 * kHead}, {"attention.value_length", 2 * kHead}});
    sizes({{"attention.key_length_swa", kHead}, {"attention.value_length_swa", kHead}});
    file_.set("attention.sliding_window_pattern", std::vector{true, false});
    file_.set("rope.freq_base_swa", 1e4F);
    matrix("token_embd", kWidth, kTinyVocabulary);
    matrix("nextn.pre_projection", 2 * model_width_, kWidth);
    matrix("nextn.post_projection", kWidth, model_width_);
    numbers("rope_freqs", kHead, 1, 2, 1);
    for (int index = 0; index < 2; ++index) {
      layer(index, kWidth, kWidth, kHead << index);
      norm("attn_q_norm", kHead << index, 0.4F);
      gemma_parts(kWidth);
    }
  }

  static constexpr auto kI64 = static_cast<WeightType>(27);

  int model_width_;
  std::vector<int32_t> layers_;
  TinyModel file_;
  std::string prefix_;
  std::mt19937 random_{11};
};

// A tiny model with a drafter. `change` may alter the drafter before it is written.
class Drafted : public Loaded {
 public:
  Drafted(const std::string& model, const std::string& drafter, const std::function<void(TinyModel&)>& change = {})
      : Loaded(model) {
    TinyModel made = DrafterMaker::make(drafter, program().embedding.width, std::ssize(program().layer_starts));
    if (change) change(made);
    made.write(drafter_path());
    if (made.tensors.contains("d2t")) write_token_map(made.tensors.at("d2t").values);
    add_drafter(drafter_file_.emplace(drafter_path()), program());
  }

  std::filesystem::path drafter_path() const { return path().parent_path() / "drafter.gguf"; }

 private:
  // TinyModel writes integers as zeros.
  void write_token_map(const std::vector<float>& tokens) const {
    const gguf::File file(drafter_path());
    const Tensor& map = *file.find("d2t");
    std::fstream out(drafter_path(), std::ios::in | std::ios::out | std::ios::binary);
    out.seekp(map.data - map.file->bytes().data());
    const std::vector<int64_t> numbers(tokens.begin(), tokens.end());
    out.write(reinterpret_cast<const char*>(numbers.data()), map.bytes());
  }

  std::optional<gguf::File> drafter_file_;
};

struct Proposal {
  Tokens tokens;
  float last_logit = 0;
};

// The likeliest draft after `text`, of tokens below `limit`, with no engine and no earlier state.
inline Proposal propose(const Program& program, Backend& backend, const Tokens& text, int length,
                        int limit = kTinyVocabulary) {
  const int verified = std::ssize(text) - 1;
  const SequenceState state = {verified, {0, 1}, {0, 1}, 0};
  backend.load(program, {.step_tokens = 2 * kPageTokens,
                         .step_outputs = 8,
                         .context = 2 * kPageTokens,
                         .pages = 2,
                         .window_pages = 2,
                         .slots = 1});
  const Logits logits =
      backend.run({.tokens = first(text, verified), .spans = {{0, verified, 1, state.pages, state.window_pages, 0}}});
  DraftState drafting;
  if (const auto hidden = hidden_for_drafts(program))
    drafting.hidden.assign(logits.embedding(0), logits.embedding(0) + hidden->width);

  Proposal proposal;
  const auto take_likeliest = [&](const DraftJob& /*job*/, std::span<const float> row) {
    const Tokens& map = program.drafter->tokens;
    Candidate best = {-std::numeric_limits<float>::infinity(), -1};
    for (int i = 0; i < std::ssize(row); ++i) {
      const Token token = map.empty() ? i : map[i];
      if (token < limit && row[i] > best.logit) best = {row[i], token};
    }
    drafting.draft.push_back(best.token);
    proposal = {drafting.draft, best.logit};
    return std::ssize(drafting.draft) < length;
  };
  std::vector<Copy> copies;
  make_trained_drafter(program, backend)
      ->draft(std::array{DraftJob{text, nullptr, &state, &drafting, length}}, copies, take_likeliest);
  return proposal;
}

}  // namespace quern::test
