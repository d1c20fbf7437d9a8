// Synthetic programs and inputs for checking back ends.
#pragma once

#include <deque>
#include <random>

#include "formats/encode.h"
#include "program/backend.h"

namespace quern {

// A program with seeded random weights, whose first op looks up a row of `x` for each of kTokens tokens.
class TrialProgram {
 public:
  static constexpr int kTokens = 61;

  explicit TrialProgram(int width) : x(program.add_value(width)) {
    program.ops.emplace_back(Embed{.table = floats(WeightType::kF32, {width, kTokens, 1, 1}), .out = x});
  }

  std::vector<float> numbers(int64_t count, float low, float high) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution(low, high)(random);
    return values;
  }
  VectorId vector(int count, float low = 0.5F, float high = 1.5F) {
    program.vectors.push_back({"", numbers(count, low, high)});
    return program.vectors.size() - 1;
  }
  Tensor floats(WeightType type, Shape shape, float size = 1) {
    Tensor tensor = {"", type, shape};
    tensor.data = bytes.emplace_back(tensor.bytes()).data();
    encode_weights(type, numbers(tensor.weights(), -size, size), bytes.back().data());
    return tensor;
  }
  Norm norm(int width) { return {.weight = vector(width), .epsilon = 1e-5F}; }

  // Ends the program, with `result` as its logits.
  void finish(Value result) {
    program.embedding = result;
    program.logits = program.add_value(result.width);
    program.ops.emplace_back(Elementwise{.in = result, .out = program.logits});
  }

  Program program;
  std::mt19937 random{1};
  std::deque<std::vector<uint8_t>> bytes;
  Value x;
};

// One sequence of fixed tokens, any part of which can be run again.
class TrialSequence {
 public:
  TrialSequence(int positions, int step_tokens, int step_outputs, WeightType cache);

  // The logits of the last `outputs` of positions `first` to `end` - 1, one row after another.
  std::vector<float> run(Backend& backend, int first, int end, int outputs) const;
  // Runs all its positions, and returns the logits of the last step's outputs.
  std::vector<float> run_all(Backend& backend) const;

  const Capacity capacity;

 private:
  std::vector<int32_t> pages_;
};

}  // namespace quern
