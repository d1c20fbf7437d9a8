// Checks that a back end gives a token the same bits in any batch and at every try.
#pragma once

#include <string>
#include <vector>

#include "program/backend.h"

namespace quern {

// Of a made-up layer with attention and a gated feed-forward part.
struct BatchTrial {
  int width = 2048;
  int hidden = 8192;
  int head_width = 128;
  int positions = 4096;
  int step_tokens = 512;
  int repeats = 1000;  // of a whole step, and of one token
  WeightType weights = WeightType::kQ4_0;
  WeightType cache = WeightType::kF16;
};

// Describes each run whose bits differed. The back end is left with a program that no longer exists.
std::vector<std::string> compare_batches(Backend& backend, const BatchTrial& trial);

}  // namespace quern
