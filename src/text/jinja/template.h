// Jinja, set up as Transformers sets it up for chat templates: sandboxed, with trim_blocks, lstrip_blocks, loop
// controls and the `generation` tag.
#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace quern::jinja {

// Errors in parsing and rendering start with the line. One object may render on many threads at once.
class Template {
 public:
  explicit Template(std::string_view source);

  // Of two variables with one name, the later counts.
  MarkedText render(const Entries& variables, const Limits& limits = {}) const;

 private:
  Block body_;
};

}  // namespace quern::jinja
