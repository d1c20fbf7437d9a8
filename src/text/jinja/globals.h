#pragma once

#include "text/jinja/objects.h"
#include "text/jinja/scope.h"

namespace quern::jinja {

// Defines jinja2's own functions: range, dict, namespace, cycler and joiner.
void define_globals(Scope& scope, Cells& cells);

}  // namespace quern::jinja
