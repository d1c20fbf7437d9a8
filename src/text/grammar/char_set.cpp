#include "text/grammar/char_set.h"

#include <algorithm>
#include <string>

#include "text/utf8.h"

namespace quern::grammar {
namespace {

constexpr char32_t kBeforeSurrogates = 0xD7FF;
constexpr char32_t kAfterSurrogates = 0xE000;

// Splits the range until its bytes vary independently of each other.
void add_sequences(char32_t low, char32_t high, std::vector<std::vector<ByteRange>>& sequences) {
  const auto split_after = [&](char32_t last) {
    add_sequences(low, last, sequences);
    add_sequences(last + 1, high, sequences);
  };
  for (const char32_t last_of_length : {0x7F, 0x7FF, 0xFFFF}) {
    if (low <= last_of_length && last_of_length < high) return split_after(last_of_length);
  }
  std::string first;
  std::string last;
  append_utf8(first, low);
  append_utf8(last, high);
  for (size_t trailing = 1; trailing < first.size(); ++trailing) {
    const char32_t bits = (1U << (6 * trailing)) - 1;
    if ((low | bits) == (high | bits)) break;
    if ((low & bits) != 0) return split_after(low | bits);
    if ((high & bits) != bits) return split_after((high & ~bits) - 1);
  }
  auto& sequence = sequences.emplace_back();
  for (size_t i = 0; i < first.size(); ++i) {
    sequence.push_back({static_cast<uint8_t>(first[i]), static_cast<uint8_t>(last[i])});
  }
}

}  // namespace

CharSet::CharSet(std::vector<Range> ranges) {
  for (size_t i = 0, given = ranges.size(); i < given; ++i) {
    const auto [low, high] = ranges[i];
    if (high <= kBeforeSurrogates) continue;
    ranges[i].high = kBeforeSurrogates;
    ranges.push_back({std::max(low, kAfterSurrogates), std::min(high, kLastChar)});
  }
  std::sort(ranges.begin(), ranges.end());
  for (const Range& range : ranges) {
    if (range.low > range.high) continue;
    if (!ranges_.empty() && range.low <= ranges_.back().high + 1) {
      ranges_.back().high = std::max(ranges_.back().high, range.high);
    } else {
      ranges_.push_back(range);
    }
  }
}

CharSet CharSet::of(std::string_view ascii) {
  std::vector<Range> ranges;
  for (const char32_t code : ascii) ranges.push_back({code, code});
  return CharSet(std::move(ranges));
}

CharSet CharSet::operator~() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const Range& range : ranges_) {
    if (range.low > next) gaps.push_back({next, range.low - 1});
    next = range.high + 1;
  }
  gaps.push_back({next, kLastChar});
  return CharSet(std::move(gaps));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::operator&(const CharSet& other) const {
  CharSet shared;
  auto a = ranges_.begin();
  auto b = other.ranges_.begin();
  while (a != ranges_.end() && b != other.ranges_.end()) {
    const Range overlap = {std::max(a->low, b->low), std::min(a->high, b->high)};
    if (overlap.low <= overlap.high) shared.ranges_.push_back(overlap);
    ++(a->high < b->high ? a : b);
  }
  return shared;
}

bool CharSet::contains(char32_t code) const {
  const auto found = std::ranges::lower_bound(ranges_, code, {}, &Range::high);
  return found != ranges_.end() && found->low <= code;
}

std::vector<std::vector<ByteRange>> utf8_sequences(const CharSet& set) {
  std::vector<std::vector<ByteRange>> sequences;
  for (const auto& [low, high] : set.ranges()) add_sequences(low, high, sequences);
  return sequences;
}

}  // namespace quern::grammar
