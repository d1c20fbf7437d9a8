#include "text/tokenizer/merge_rules.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace quern::tokenizer {
namespace {

// An integer that falls as the score rises. Adding zero makes -0 and +0 tie.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);
  return bits >> 31 != 0 ? bits : 0x7FFFFFFF - bits;
}

}  // namespace

MergeRules MergeRules::from_pairs(const Vocabulary& vocabulary, const std::vector<std::string>& pairs) {
  if (pairs.size() >= kRankMask) fail("tokenizer.ggml.merges is too long: {} entries", pairs.size());
  MergeRules rules(vocabulary);
  rules.results_.resize(pairs.size());
  std::vector<uint64_t> entries;
  entries.reserve(pairs.size());

  std::string joined;
  for (size_t rank = 0; rank < pairs.size(); ++rank) {
    const std::string_view pair = pairs[rank];
    const size_t space = pair.find(' ', 1);  // the left token may itself be a space
    if (space == std::string_view::npos || space + 1 == pair.size()) {
      fail("merge {} in tokenizer.ggml.merges, {}, is not two tokens and a space", rank, gguf::describe(pairs[rank]));
    }
    joined.clear();
    append_unspelled(joined, pair.substr(0, space), vocabulary.spelling());
    const size_t middle = joined.size();
    append_unspelled(joined, pair.substr(space + 1), vocabulary.spelling());

    const Token left = vocabulary.find(std::string_view(joined).substr(0, middle));
    const Token right = vocabulary.find(std::string_view(joined).substr(middle));
    const Token result = vocabulary.find(joined);
    if (left == kNoToken || right == kNoToken || result == kNoToken) {
      fail("merge {} in tokenizer.ggml.merges, {}, {} a token that is not in the vocabulary", rank,
           gguf::describe(pairs[rank]), left == kNoToken || right == kNoToken ? "needs" : "makes");
    }
    rules.results_[rank] = result;
    if (vocabulary.is_text(result)) entries.push_back(key_of(left, right) << kRankBits | (rank + 1));
  }

  // In a loop of their own, the cache misses of many insertions overlap.
  rules.slots_.resize(std::bit_ceil(entries.size() * 3 / 2 + 1));
  for (const uint64_t entry : entries) {
    uint64_t& slot = rules.slots_[rules.slot_of(entry >> kRankBits)];
    if (slot == 0) slot = entry;
  }
  return rules;
}

MergeRules MergeRules::from_scores(const Vocabulary& vocabulary, const std::vector<float>* scores) {
  MergeRules rules(vocabulary);
  std::vector<uint32_t>& ranks = rules.token_ranks_;
  ranks.resize(vocabulary.size());
  if (scores == nullptr) {
    std::iota(ranks.begin(), ranks.end(), 0);
    return rules;
  }
  if (scores->size() != ranks.size()) {
    fail("tokenizer.ggml.scores has {} entries for {} tokens", scores->size(), ranks.size());
  }
  for (size_t token = 0; token < ranks.size(); ++token) {
    if (std::isnan((*scores)[token])) fail("the score of token {} in tokenizer.ggml.scores is not a number", token);
    ranks[token] = rank_of((*scores)[token]);
  }
  return rules;
}

}  // namespace quern::tokenizer
