#include "engine/speculation/lookup.h"

#include <algorithm>

namespace quern {
namespace {

// A longer match says little more, and the limit bounds a search.
constexpr int kMaxMatchLength = 64;

struct Grade {
  int shortest_match;
  double default_chance;
};
constexpr Grade kByMatch[] = {{1, 0.15}, {2, 0.3}, {3, 0.45}, {4, 0.55}, {5, 0.65}, {7, 0.78}, {11, 0.88}, {20, 0.95}};

size_t grade_of(int matched) {
  return std::ranges::upper_bound(kByMatch, matched, {}, &Grade::shortest_match) - std::begin(kByMatch) - 1;
}

}  // namespace

void NgramLookup::follow(std::span<const Token> text) {
  static_assert(std::size(kByMatch) == kGrades);
  if (seen_ == 0) return search(text);
  while (seen_ < std::ssize(text)) {
    const bool right = matched_ > 0 && text[source_] == text[seen_];
    if (matched_ > 0) rates_[grade_of(matched_)].record(right);
    ++seen_;
    if (right) {
      // No match grows by more than one token, so this is still the longest.
      ++source_;
      ++matched_;
    } else {
      search(text.first(seen_));
    }
  }
}

// The latest of the longest matches. There is no index, since a scan reads 4 bytes for each position where the step's
// attention reads thousands.
void NgramLookup::search(std::span<const Token> text) {
  seen_ = static_cast<int>(text.size());
  matched_ = 0;
  for (int end = seen_ - 1; end > matched_ && matched_ < kMaxMatchLength; --end) {
    int length = 0;
    while (length < std::min(end, kMaxMatchLength) && text[end - 1 - length] == text[seen_ - 1 - length]) ++length;
    if (length <= matched_) continue;
    matched_ = length;
    source_ = end;
  }
}

std::vector<double> NgramLookup::chances(int count) const {
  std::vector<double> all(matched_ > 0 ? count : 0);
  for (int i = 0; i < std::ssize(all); ++i) {
    const size_t grade = grade_of(matched_ + i);
    all[i] = rates_[grade].chance(kByMatch[grade].default_chance);
  }
  return all;
}

std::vector<Token> NgramLookup::guess(std::span<const Token> text, int count) const {
  std::vector<Token> tokens(matched_ > 0 ? count : 0);
  // A guess that reaches the end of the text goes on with itself.
  for (int i = 0; i < std::ssize(tokens); ++i) tokens[i] = text[source_ + i % (seen_ - source_)];
  return tokens;
}

}  // namespace quern
