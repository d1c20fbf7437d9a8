#pragma once

#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace quern::quantize {

// A regular expression that may match anywhere in a tensor's name.
class NamePattern {
 public:
  explicit NamePattern(std::string text);

  const std::string& text() const { return text_; }
  bool matches(std::string_view name) const;

 private:
  std::string text_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace quern::quantize
