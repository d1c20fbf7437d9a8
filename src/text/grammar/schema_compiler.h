#pragma once

#include <string>

#include "text/grammar/builder.h"
#include "text/grammar/notation.h"
#include "text/grammar/schema_facts.h"

namespace quern::grammar {

// Adds the rules for the values of some types that are valid against `schema`. Paths in errors start with `name`.
Expr compile_schema(Builder& builder, Speller& speller, const Json& schema, Notation notation, Types types,
                    std::string name);

}  // namespace quern::grammar
