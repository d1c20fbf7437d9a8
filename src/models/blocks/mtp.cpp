#include "models/blocks/mtp.h"

#include <utility>

#include "models/blocks/convolution.h"
#include "models/blocks/ends.h"

namespace quern::models {

bool has_mtp_head(const Builder& model) { return model.layer(model.layers()).has("nextn.eh_proj.weight"); }

// The layer runs on x = eh_proj [norm(this token's row of the table); norm(the last token's embedding)]. It shares the
// model's table and head, of which some files hold copies for it.
void add_mtp_head(const Builder& model, void (*add_layer)(const Builder& layer, Value x)) {
  Program& program = model.program();
  const Builder layer = model.layer(model.layers());
  const int width = model.width();
  Op head = std::move(program.ops.back());
  program.ops.pop_back();

  const Value previous = delayed(model, program.embedding);
  program.mtp_head = {program.ops.size(), previous};

  const Value both = model.value(2 * width);
  const Value token = both.slice(0, width);
  model.add(read_embedding(model, token));
  model.add(Elementwise{.in = token, .norm = layer.rms_norm("nextn.enorm"), .out = token});
  model.add(Elementwise{.in = previous, .norm = layer.rms_norm("nextn.hnorm"), .out = both.slice(width, width)});
  const Value x = layer.linear(both, {}, "nextn.eh_proj", width);
  add_layer(layer, x);
  const Norm norm = layer.has("nextn.shared_head_norm.weight") ? layer.rms_norm("nextn.shared_head_norm")
                                                               : model.rms_norm("output_norm");
  model.add(Elementwise{.in = x, .norm = norm, .out = program.embedding});
  model.add(std::move(head));
}

}  // namespace quern::models
