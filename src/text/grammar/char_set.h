#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <vector>

namespace quern::grammar {

inline constexpr char32_t kLastChar = 0x10FFFF;

// A set of Unicode characters. It never holds a surrogate, so each member has a UTF-8 form.
class CharSet {
 public:
  struct Range {
    char32_t low;
    char32_t high;
    auto operator<=>(const Range&) const = default;
  };

  CharSet() = default;
  explicit CharSet(std::vector<Range> ranges);
  CharSet(char32_t low, char32_t high) : CharSet(std::vector<Range>{{low, high}}) {}

  static CharSet all() { return {0, kLastChar}; }
  static CharSet one(char32_t code) { return {code, code}; }
  static CharSet of(std::string_view ascii);

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const;
  auto operator<=>(const CharSet&) const = default;

  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t code) const;
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;  // rising, with gaps between them
};

struct ByteRange {
  uint8_t low;
  uint8_t high;
};

// The UTF-8 forms of a set's members: each is matched by exactly one of the sequences.
std::vector<std::vector<ByteRange>> utf8_sequences(const CharSet& set);

}  // namespace quern::grammar
