#include "text/tokenizer/merge_rules.h"

#include <array>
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

constexpr size_t kPairsAtOnce = Vocabulary::kBatch / 3;

// Finds the left token, the right token and the result of a few merges at a time.
class PairReader {
 public:
  explicit PairReader(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  // Three tokens for each pair. `rank` is that of the first.
  std::span<const Token> read(std::span<const std::string> pairs, size_t rank) {
    bytes_.clear();
    for (size_t i = 0; i < pairs.size(); ++i) {
      const std::string_view pair = pairs[i];
      const size_t space = pair.find(' ', 1);  // the left token may itself be a space
      if (space == std::string_view::npos || space + 1 == pair.size()) {
        fail("merge {} in tokenizer.ggml.merges, {}, is not two tokens and a space", rank + i,
             gguf::describe(pairs[i]));
      }
      append_unspelled(bytes_, pair.substr(0, space), vocabulary_.spelling());
      cuts_[2 * i + 1] = bytes_.size();
      append_unspelled(bytes_, pair.substr(space + 1), vocabulary_.spelling());
      cuts_[2 * i + 2] = bytes_.size();
    }
    for (size_t i = 0; i < pairs.size(); ++i) {
      texts_[3 * i] = between(2 * i, 2 * i + 1);
      texts_[3 * i + 1] = between(2 * i + 1, 2 * i + 2);
      texts_[3 * i + 2] = between(2 * i, 2 * i + 2);
    }
    vocabulary_.find_each(std::span(texts_).first(3 * pairs.size()), tokens_);
    for (size_t i = 0; i < 3 * pairs.size(); ++i) {
      if (tokens_[i] != kNoToken) continue;
      fail("merge {} in tokenizer.ggml.merges, {}, {} a token that is not in the vocabulary", rank + i / 3,
           gguf::describe(pairs[i / 3]), i % 3 < 2 ? "needs" : "makes");
    }
    return std::span(tokens_).first(3 * pairs.size());
  }

 private:
  std::string_view between(size_t first, size_t last) const {
    return {&bytes_[cuts_[first]], cuts_[last] - cuts_[first]};
  }

  const Vocabulary& vocabulary_;
  std::string bytes_;
  std::array<size_t, 2 * kPairsAtOnce + 1> cuts_{};
  std::array<std::string_view, Vocabulary::kBatch> texts_;
  std::array<Token, Vocabulary::kBatch> tokens_{};
};

}  // namespace

MergeRules MergeRules::from_pairs(const Vocabulary& vocabulary, const std::vector<std::string>& pairs) {
  if (pairs.size() >= kRankMask) fail("tokenizer.ggml.merges is too long: {} entries", pairs.size());
  MergeRules rules(vocabulary);
  rules.results_.resize(pairs.size());
  std::vector<uint64_t> entries;
  entries.reserve(pairs.size());

  PairReader reader(vocabulary);
  for (size_t rank = 0; rank < pairs.size();) {
    auto tokens = reader.read(std::span(pairs).subspan(rank, std::min(kPairsAtOnce, pairs.size() - rank)), rank);
    for (; !tokens.empty(); tokens = tokens.subspan(3), ++rank) {
      rules.results_[rank] = tokens[2];
      if (vocabulary.is_text(tokens[2])) entries.push_back(key_of(tokens[0], tokens[1]) << kRankBits | (rank + 1));
    }
  }

  // In a loop of their own, the cache misses of many insertions overlap.
  constexpr size_t kAhead = 16;
  rules.slots_.resize(std::bit_ceil(entries.size() * 3 / 2 + 1));
  rules.marks_.resize(rules.slots_.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + kAhead < entries.size()) __builtin_prefetch(&rules.slots_[rules.home_of(entries[i + kAhead] >> kRankBits)]);
    const uint64_t key = entries[i] >> kRankBits;
    rules.marks_[rules.home_of(key)] |= mark_of(key);
    uint64_t& slot = rules.slots_[rules.slot_of(key)];
    if (slot == 0) slot = entries[i];
  }
  return rules;
}

void MergeRules::index_bytes(std::span<const Token, 256> tokens) {
  for (int pair = 0; pair < kAscii * kAscii; ++pair) {
    const char joined[2] = {static_cast<char>(pair / kAscii), static_cast<char>(pair % kAscii)};
    byte_pairs_.push_back(find(tokens[pair / kAscii], tokens[pair % kAscii], {joined, 2}));
  }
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
