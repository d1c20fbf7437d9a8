#pragma once

#include "engine/sampler.h"
#include "text/grammar/grammar.h"

namespace quern {

// Allows only what the grammar does. If that proves too ambiguous to follow, it throws a FieldError for `grammar`.
std::shared_ptr<LogitMask> make_grammar_mask(const Grammar& grammar, const GrammarVocabulary& vocabulary);

}  // namespace quern
