#pragma once

#include <string>

#include "text/grammar/builder.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/notation.h"
#include "text/grammar/schema_facts.h"

namespace quern::grammar {

// Adds the rules for the values of some types that are valid against `schema`. Paths in errors start with `name`.
// `unenforced` is as for grammar_from_schema.
Expr compile_schema(Builder& builder, Speller& speller, const Json& schema, Notation notation, Types types,
                    std::string name, Unenforced* unenforced = nullptr);

}  // namespace quern::grammar
