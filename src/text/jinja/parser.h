#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace quern::jinja {

// Throws an Error that starts with the line. Unknown filters and tests are found only when they run.
Block parse(std::string_view source);

}  // namespace quern::jinja
