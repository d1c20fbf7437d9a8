#pragma once

#include <string>

#include "text/grammar/builder.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/json_values.h"
#include "text/grammar/notation.h"

namespace quern::grammar {

// Adds the rules for the values of some types that are valid against `schema`. Paths in errors start with `name`.
// `unenforced` is as for grammar_from_schema.
Expr compile_schema(Builder& builder, Speller& speller, const Json& schema, Notation notation, Types types,
                    std::string name, Unenforced* unenforced = nullptr);

// What grammar_from_schema gives, with a choice of order.
Grammar schema_grammar(const Json& schema, MemberOrder order, Unenforced* unenforced);

}  // namespace quern::grammar
