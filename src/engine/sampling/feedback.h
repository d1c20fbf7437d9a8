// The samplers that steer each draw by the probabilities of the tokens drawn so far.
#pragma once

#include <optional>

#include "engine/sampling/candidates.h"
#include "engine/sampling/options.h"

namespace quern {

// What they carry from one token of a reply to the next. Both are empty before the first.
struct SamplerState {
  std::optional<double> max_surprise;      // Mirostat's mu, in bits
  std::optional<double> mean_probability;  // adaptive-p's moving average
};

// Each returns the index of the candidate that `uniform` draws, and moves `state` past that token.
size_t draw_by_mirostat(const SamplingOptions& options, int vocabulary, Candidates& candidates, double uniform,
                        SamplerState& state);
size_t draw_by_adaptive_p(const SamplingOptions& options, Candidates& candidates, double uniform, SamplerState& state);

}  // namespace quern
