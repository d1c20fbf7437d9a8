#include "quantize/name_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "base/error.h"

namespace quern::quantize {

NamePattern::NamePattern(std::string text) : text_(std::move(text)) {
  int fault = 0;
  PCRE2_SIZE at = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(), 0, &fault, &at, nullptr),
              pcre2_code_free);
  if (code_ != nullptr) return;
  std::array<char, 256> cause = {};
  pcre2_get_error_message(fault, reinterpret_cast<PCRE2_UCHAR*>(cause.data()), cause.size());
  fail("'{}' is not a regular expression: {}", text_, cause.data());
}

bool NamePattern::matches(std::string_view name) const {
  pcre2_match_data* match = pcre2_match_data_create(1, nullptr);
  const int found =
      pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(name.data()), name.size(), 0, 0, match, nullptr);
  pcre2_match_data_free(match);
  if (found < PCRE2_ERROR_NOMATCH) fail("the pattern '{}' is too costly to match against {}", text_, name);
  return found >= 0;
}

}  // namespace quern::quantize
