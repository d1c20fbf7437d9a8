// The samplers that lower the logits of tokens which would repeat the text so far.
#pragma once

#include <span>

#include "engine/sampling/options.h"

namespace quern {

// The repeat, frequency and presence penalties.
void apply_penalties(const SamplingOptions& options, std::span<const Token> history, std::span<float> logits);

// DRY: the longer the repetition that a token would extend, the more it loses.
void apply_dry(const SamplingOptions& options, std::span<const Token> history, std::span<float> logits);

}  // namespace quern
