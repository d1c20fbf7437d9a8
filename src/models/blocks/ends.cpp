#include "models/blocks/ends.h"

#include <cmath>

namespace quern::models {

Embed read_embedding(const Builder& model, Value out, float scale) {
  const Tensor table = model.token_matrix("token_embd", model.width());
  return {.table = table, .scale = scale, .out = out, .rotation = model.rotation(table)};
}

Value embed(const Builder& model, float scale) {
  const Value x = model.value(model.width());
  model.add(read_embedding(model, x, scale));
  return x;
}

float root_of_width(const Builder& model) { return std::sqrt(static_cast<float>(model.width())); }

Activation read_logit_cap(const Builder& model, float fallback) {
  constexpr std::string_view kKey = "final_logit_softcapping";
  if (model.keys().real(kKey, fallback) == 0) return {};
  return {Activation::kSoftCap, model.keys().positive(kKey, fallback)};
}

void add_head(const Builder& model, Value x, const std::optional<Norm>& norm, Activation activation, float scale) {
  Program& program = model.program();
  program.embedding = model.value(x.width);
  model.add(Elementwise{.in = x, .norm = norm, .out = program.embedding});

  if (program.is_encoder()) {
    program.logits = model.value(1);
    return model.add(
        Elementwise{.in = program.embedding.slice(0, 1), .out = program.logits});  // a head, which never runs
  }
  const Tensor matrix = model.token_matrix(model.has("output.weight") ? "output" : "token_embd", x.width);
  const Product product = {matrix, model.scalar("output.scale"),
                           model.vector_if_present("output.bias", model.vocabulary()), activation,
                           model.rotation(matrix)};
  Linear head = {program.embedding};
  program.logits = model.project(head, model.scaled(product, scale));
  model.add(std::move(head));
}

}  // namespace quern::models
