// What parsing a JSON text would cost, found without building anything. The parser's own callback is no way to limit
// that: with one, it takes quadratic time over an array of objects.
#pragma once

#include <cstdint>
#include <string_view>

namespace quern {

struct JsonSize {
  int64_t values = 1;
  int64_t key_comparisons = 0;  // an ordered object compares each new key with all earlier ones
  bool too_deep = false;        // if so, the counts are not whole
};

// Malformed text is left for the parser to describe.
JsonSize measure_json(std::string_view text, int max_depth);

}  // namespace quern
