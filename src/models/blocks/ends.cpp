#include "models/blocks/ends.h"

namespace quern::models {

Value embed(const Builder& model, float scale) {
  const Value x = model.value(model.width());
  model.add(Embed{.table = model.matrix("token_embd", model.width(), model.vocabulary()), .scale = scale, .out = x});
  return x;
}

void add_head(const Builder& model, Value x, const Norm& norm, Activation activation) {
  Program& program = model.program();
  program.embedding = model.value(x.width);
  model.add(Elementwise{.in = x, .norm = norm, .out = program.embedding});

  const std::string_view matrix = model.has("output.weight") ? "output" : "token_embd";
  Linear head = {program.embedding};
  program.logits = model.project(head, {model.matrix(matrix, x.width, model.vocabulary()), model.scalar("output.scale"),
                                        model.vector_if_present("output.bias", model.vocabulary()), activation});
  model.add(std::move(head));
}

}  // namespace quern::models
