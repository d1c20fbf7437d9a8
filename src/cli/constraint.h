#pragma once

#include <optional>

#include "cli/flags/prompt_flags.h"
#include "engine/engine.h"
#include "text/grammar/grammar.h"

namespace quern::cli {

struct ConstraintFlags {
  TextFlags grammar;
  TextFlags schema;

  void add_to(Flags& flags);
  // Nothing if no flag was given.
  std::optional<Grammar> read() const;
};

struct Constraint {
  Grammar grammar;
  GrammarVocabulary vocabulary;
};

// Makes a request sample only what the grammar allows. Its prompt and sampling options must be set already.
void constrain(Request& request, const Constraint& constraint, int logit_count);

}  // namespace quern::cli
