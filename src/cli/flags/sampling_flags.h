#pragma once

#include <set>
#include <string>

#include "cli/flags/flags.h"
#include "engine/sampler.h"
#include "runtime/model.h"

namespace quern::cli {

class SamplingFlags {
 public:
  // Also draws a random seed, which --seed may replace. --seed sets `seed_is_random`, if that is given.
  void add_to(Flags& flags, SamplingOptions& sampling, bool* seed_is_random = nullptr);

  // Takes the model file's `general.sampling` keys for what no flag has set.
  void add_model_defaults(const Model& model, SamplingOptions& sampling) const;

 private:
  std::set<std::string> overridden_;  // names of those keys
};

}  // namespace quern::cli
