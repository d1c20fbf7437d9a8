#pragma once

#include "engine/sampling/candidates.h"
#include "engine/sampling/options.h"

namespace quern {

// llama.cpp's sampler for code completion, which would rather end than guess. It keeps only the likeliest ways to go
// on. If there is none it leaves the EOS token, provided that `may_end`.
void keep_for_infill(Candidates& candidates, const TokenTexts& texts, bool may_end);

}  // namespace quern
