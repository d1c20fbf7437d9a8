#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quern {

// Turns token pieces into text that is safe to show: always valid UTF-8, and never any part of a stop string. The
// joined result does not depend on how the bytes were divided into pieces.
class ReplyStream {
 public:
  // The reply ends before the first stop string to be completed; of several that end together, before the longest.
  // Strings that are empty or not UTF-8 are ignored.
  explicit ReplyStream(std::vector<std::string> stops = {});

  // Returns the text that `piece` settles. After a stop, that is nothing.
  std::string push(std::string_view piece);

  // For text that counts towards a stop string, but is never returned.
  std::string push_hidden(std::string_view text);

  // Returns what was still held back when the reply ended.
  std::string flush();

  bool stopped() const { return hit_.has_value(); }

  bool has_stop(std::string_view text) const;

  // The first bytes of a character that has not ended.
  std::string_view partial() const { return partial_; }

  // The stop string that ended the reply.
  std::optional<std::string_view> stop() const;

 private:
  // Follows one stop string through the text, by the method of Knuth, Morris and Pratt.
  struct StopMatcher {
    explicit StopMatcher(std::string stop);
    size_t after(size_t length, char next) const;

    std::string text;
    std::vector<size_t> fallback;  // for each matched length, the next shorter one that also matches
    size_t matched = 0;
  };

  std::string release(std::string_view characters, bool hidden = false);
  std::string take_held(size_t size);

  std::vector<StopMatcher> matchers_;
  std::string partial_;  // the first bytes of a character
  std::string held_;     // whole characters that may begin a stop string
  std::optional<size_t> hit_;
};

}  // namespace quern
