#pragma once

#include <vector>

#include "models/builder.h"

namespace quern::models {

// The program that a drafter joins. The drafter's builder first adds the ops that an ordinary step runs for it, and
// after `begin_draft_ops` those of a draft step.
class Target {
 public:
  Target(const gguf::File& drafter_file, Program& program);

  int width() const { return program_.embedding.width; }

  // The inputs of the layers that the key `target_layers` lists, side by side. One past the last layer stands for that
  // layer's output.
  Value gather_layer_inputs(const Builder& drafter);
  // A token's row of the drafter's own embedding table, or else of the model's.
  Embed embedding(const Builder& drafter, Value out, float scale = 1) const;
  Embed model_embedding(Value out, float scale) const;
  Token mask_token() const;

  TrainedDrafter& begin_draft_ops();
  // Makes logits from x, with the drafter's `output_norm`, and its own head or else the model's.
  void add_head(const Builder& drafter, Value x);
  // Makes the program whole again, and fails if the drafter has left a tensor unused.
  void finish(const Builder& drafter);

 private:
  Op copy_input_of(size_t layer, Value out) const;
  void move_ops(size_t first, size_t to);
  std::vector<Token> read_token_map() const;

  const gguf::File& file_;
  Program& program_;
  Op head_;
  std::vector<size_t> layer_starts_;  // and then the op that makes the embedding
  size_t model_ops_;                  // later ones are the drafter's, and not yet in their place
  size_t after_gathering_;
};

// Each adds one kind of drafter.
void add_eagle3(const Builder& drafter, Target& target);
void add_dflash(const Builder& drafter, Target& target);
void add_gemma4_assistant(const Builder& drafter, Target& target);

}  // namespace quern::models
