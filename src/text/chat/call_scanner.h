#pragma once

#include <cstdint>
#include <string_view>

#include "text/chat/reply_parser.h"

namespace quern::chat {

// Text that may still grow, and so may hold only the start of a marker.
struct Lookahead {
  std::string_view text;
  bool final = false;
  bool undecided = false;  // a test needed more text, so this and all later tests fail

  bool starts_with(std::string_view marker) {
    if (marker.empty() || undecided || text[0] != marker[0]) return false;
    undecided = !final && text.size() < marker.size() && marker.starts_with(text);
    return text.starts_with(marker);
  }
};

// Finds where a tool call ends, reading each byte once. It follows brackets and strings, since a marker inside a string
// is data.
class CallScanner {
 public:
  enum class Result : uint8_t { kNeedsMore, kComplete, kMalformed };

  explicit CallScanner(const ReplyFormat& format) : format_(format) {}

  // `text` is everything after the call's start marker, and only grows from one call to the next.
  Result scan(std::string_view text, bool final);

  // How much of the text belongs to the call, or was read before it proved malformed.
  size_t length() const { return at_; }

 private:
  enum class Place : uint8_t { kHead, kBrackets, kString, kGemmaString, kBetweenTags, kTag, kParameter };

  Result step(Lookahead& next);
  Result step_in_head(Lookahead& next);
  Result step_in_brackets(Lookahead& next);
  Result step_between_tags(Lookahead& next);
  bool take(Lookahead& next, std::string_view marker, Place place);

  const ReplyFormat& format_;
  size_t at_ = 0;
  size_t depth_ = 0;
  size_t name_length_ = 0;
  Place place_ = Place::kHead;
  Place after_tag_ = Place::kBetweenTags;
  char quote_ = 0;
  bool escaped_ = false;
};

}  // namespace quern::chat
