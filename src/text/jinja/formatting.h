// Python's two ways to fill values into a string.
#pragma once

#include "text/jinja/value.h"

namespace quern::jinja {

// `pattern % values`
Text format_percent(const Text& pattern, const Value& values);

// `pattern.format(arguments)`
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace quern::jinja
