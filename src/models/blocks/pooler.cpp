#include "models/blocks/pooler.h"

#include "base/error.h"

namespace quern::models {
namespace {

enum PoolingType : int { kNone, kMean, kFirst, kLast, kRank };
constexpr Activation kTanh = {Activation::kSoftCap, 1};

Pooling pooling_of(int type) {
  return type == kFirst ? Pooling::kFirst : type == kLast ? Pooling::kLast : Pooling::kMean;
}

Activation read_activation(const Keys& keys, std::string_view key, std::string_view fallback) {
  const std::string_view name = keys.text(key, fallback);
  if (name == "tanh") return kTanh;
  if (name == "gelu") return {Activation::kGeluErf};
  if (name == "silu") return {Activation::kSilu};
  if (name != "none") keys.reject(key, "it must be none, tanh, gelu or silu");
  return {};
}

// Each layer's result is the head's, until there is another.
void add_layer(const Builder& head, std::string_view name, Activation activation, std::optional<Norm> norm = {}) {
  Program& program = head.program();
  program.embedding = program.logits;
  Linear linear = {program.embedding, norm};
  program.logits = head.project(linear, head.product(name, linear.in.width, head.rows(name), activation));
  head.add(std::move(linear));
}

void add_dense_layers(const Builder& head) {
  for (const std::string name : {"dense_2", "dense_3"}) {
    if (head.has(name + ".weight")) add_layer(head, name, read_activation(head.keys(), name + "_activation", "none"));
  }
}

// Returns the pooling.
Pooling add_encoder_classifier(const Builder& head, bool is_modern) {
  if (!head.has("cls.weight") || !head.has("cls.output.weight")) {
    fail(
        "this reranker's file lacks one of the two layers of its head, cls and cls.output, so its scores would be "
        "wrong; some converters drop the first, so load the original repository");
  }
  const Keys& keys = head.keys();
  add_layer(head, "cls", read_activation(keys, "classifier.activation", is_modern ? "gelu" : "tanh"));
  std::optional<Norm> norm;
  if (is_modern) (norm = head.rms_norm("cls.norm", head.program().logits.width))->center = true;
  add_layer(head, "cls.output", {}, norm);
  return pooling_of(keys.size("classifier.pooling_type", {kMean, kLast}, is_modern ? kMean : kFirst));
}

}  // namespace

void add_pooler(const Builder& model) {
  constexpr std::string_view kKey = "pooling_type";
  Program& program = model.program();
  const Keys& keys = model.keys();
  const int type = keys.size(kKey, {kNone, kRank}, kNone);
  if (type == kNone && !program.is_encoder()) return;
  if (type == kFirst && !program.is_encoder())
    keys.reject(kKey, "a decoder's first token has seen nothing of the text");
  const bool classifies = model.has("cls.weight") || model.has("cls.output.weight");
  if (type == kRank && !classifies) keys.reject(kKey, "the file has no reranker's head, cls.output.weight");

  const auto head = std::make_shared<Program>();
  head->input = head->logits = head->add_value(program.embedding.width);
  Pooler& pooler = program.pooler;
  if (classifies && program.is_encoder()) {
    pooler.pooling = add_encoder_classifier(model.into(*head), program.family == "modern-bert");
    pooler.score = Pooler::Score::kLogit;
  } else if (type == kRank) {
    add_layer(model.into(*head), "cls.output", {});
    pooler.pooling = Pooling::kLast;
    pooler.score = head->logits.width > 1 ? Pooler::Score::kSoftmax : Pooler::Score::kLogit;
  } else {
    add_dense_layers(model.into(*head));
    pooler.pooling = pooling_of(type);
  }
  // The length for which it was tuned, where it has more positions.
  program.trained_context =
      keys.size("longest_input", {1, static_cast<int>(program.trained_context)}, program.trained_context);
  pooler.normalizes = keys.flag("normalize_embeddings", true);
  if (!head->ops.empty()) pooler.head = head;
}

}  // namespace quern::models
