// Finds ASCII words without the pattern matcher, which costs several times as much for each word.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bits.h"

namespace quern::tokenizer {

// What a pre-tokenizer's pattern does to ASCII text.
struct AsciiRules {
  bool like_gpt2 = false;     // runs of one class, each with the space before it; otherwise like Llama 3
  uint8_t max_digits = 0;     // in one word, which then takes no space before it; 0 for no limit
  bool split_case = false;    // a word ends where lower case turns to upper
  bool slash_trails = false;  // slashes, like line ends, join the punctuation before them
};

class AsciiWords {
 public:
  // Returned where a contraction or a character outside ASCII could matter.
  static constexpr size_t kUndecided = 0;

  AsciiWords(AsciiRules rules, std::string_view text) : rules_(rules), text_(text), classes_(text.size() + 8, kEnd) {
    std::ranges::transform(text, classes_.begin(), class_of);
  }

  // The end of the word that starts at `at`, or kUndecided.
  size_t word_end(size_t at) const {
    if (text_[at] == '\'' && is(at + 1, kLetter)) return kUndecided;
    return rules_.like_gpt2 ? gpt2_end(at) : llama3_end(at);
  }

 private:
  enum : uint8_t {
    kLower = 1,
    kUpper = 2,
    kDigit = 4,
    kSign = 8,
    kBlank = 16,
    kLineEnd = 32,
    kOther = 64,
    kEnd = 128,
    kLetter = kLower | kUpper,
    kWhite = kBlank | kLineEnd,
  };

  // Not a table, so that the compiler can take 16 at once.
  static uint8_t class_of(uint8_t c) {
    const auto within = [c](uint8_t first, uint8_t last) { return static_cast<uint8_t>(c - first) <= last - first; };
    uint8_t found = c < 128 ? kSign : kOther;
    if (within('a', 'z')) found = kLower;
    if (within('A', 'Z')) found = kUpper;
    if (within('0', '9')) found = kDigit;
    if (within('\t', '\r')) found = kBlank;
    if (c == ' ') found = kBlank;
    if (c == '\n') found = kLineEnd;
    if (c == '\r') found = kLineEnd;
    return found;
  }

  bool is(size_t at, uint8_t wanted) const { return (classes_[at] & wanted) != 0; }

  // Eight at a time, since a branch on each character would be mispredicted once in every word.
  size_t skip(size_t at, uint8_t wanted) const {
    for (;; at += 8) {
      const uint64_t others = read_as<uint64_t>(&classes_[at]) & ~(wanted * uint64_t{0x0101010101010101});
      if (others != 0) return at + std::countr_zero(others) / 8;
    }
  }

  size_t unless_continued(size_t end) const { return is(end, kOther) ? kUndecided : end; }

  size_t digits_end(size_t at) const {
    const size_t limit = at + rules_.max_digits;
    while (at < limit && is(at, kDigit)) ++at;
    return at == limit ? at : unless_continued(at);
  }

  // White space leaves its last character to the next word, unless that is of a class in `takes_none`.
  size_t white_end(size_t at, size_t end, uint8_t takes_none) const {
    if (is(end, kOther)) return kUndecided;
    return end - at > 1 && !is(end, takes_none) ? end - 1 : end;
  }

  [[gnu::always_inline]] size_t gpt2_end(size_t at) const {
    const uint8_t apart = rules_.max_digits > 0 ? kDigit : 0;
    if (is(at, apart)) return digits_end(at);
    const size_t first = at + (static_cast<size_t>(text_[at] == ' ') & !is(at + 1, kWhite | kEnd | apart));
    if (is(first, kOther)) return kUndecided;
    if (is(first, kWhite)) return white_end(at, skip(at, kWhite), kEnd | apart);
    return unless_continued(skip(first, classes_[first] | is(first, kLetter) * kLetter));
  }

  size_t llama3_end(size_t at) const {
    if (const size_t first = at + is(at, kSign | kBlank); is(first, kLetter)) {
      if (!rules_.split_case) return unless_continued(skip(first, kLetter));
      const size_t end = skip(skip(first, kUpper), kLower);
      return text_.substr(end).starts_with('\'') ? kUndecided : unless_continued(end);
    }
    if (const size_t first = at + (text_[at] == ' '); is(first, kSign)) {
      size_t end = skip(first, kSign);
      if (is(end, kOther)) return kUndecided;
      while (is(end, kLineEnd) || (rules_.slash_trails && text_.substr(end).starts_with('/'))) ++end;
      return end;
    }
    if (is(at, kDigit)) return digits_end(at);

    const size_t end = skip(at, kWhite);
    if (is(end, kOther)) return kUndecided;
    size_t line = end;
    while (line > at && !is(line - 1, kLineEnd)) --line;
    return line == at ? white_end(at, end, kEnd) : line;
  }

  AsciiRules rules_;
  std::string_view text_;
  std::vector<uint8_t> classes_;
};

}  // namespace quern::tokenizer
