#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/hash.h"
#include "text/tokenizer/vocabulary.h"

namespace quern::tokenizer {

// What two neighbours become. Lower ranks go first.
struct Merge {
  static constexpr uint32_t kNever = std::numeric_limits<uint32_t>::max();

  uint32_t rank = kNever;
  Token token = kNoToken;
};

// Says which neighbours merge. No rule gives a marker or a control token, so ordinary text cannot spell one.
// The vocabulary must outlive the rules.
class MergeRules {
 public:
  // BPE: the pairs listed as "left right", in order.
  static MergeRules from_pairs(const Vocabulary& vocabulary, const std::vector<std::string>& pairs);

  // SentencePiece: any two that together are a token, the highest score first. With no scores, the lowest id first.
  static MergeRules from_scores(const Vocabulary& vocabulary, const std::vector<float>* scores);

  // Notes how the tokens of single bytes merge, which is what every word starts with.
  void index_bytes(std::span<const Token, 256> tokens);
  // Null unless both are ASCII and have been noted.
  const Merge* of_bytes(uint8_t left, uint8_t right) const {
    return (left | right) < kAscii && !byte_pairs_.empty() ? &byte_pairs_[left * kAscii + right] : nullptr;
  }

  void prefetch(Token left, Token right) const {
    if (!slots_.empty()) __builtin_prefetch(&slots_[home_of(key_of(left, right))]);
  }

  // `joined` is the bytes of both neighbours.
  [[gnu::always_inline]] Merge find(Token left, Token right, std::string_view joined) const {
    if (!token_ranks_.empty()) {
      const Token token = vocabulary_->find_text(joined);
      return token == kNoToken ? Merge{} : Merge{token_ranks_[token], token};
    }
    if (left == kNoToken || right == kNoToken) return {};
    const uint64_t key = key_of(left, right);
    if ((marks_[home_of(key)] & mark_of(key)) == 0) return {};
    const uint64_t slot = slots_[slot_of(key)];
    if (slot == 0) return {};
    const auto rank = static_cast<uint32_t>(slot & kRankMask) - 1;
    return {rank, results_[rank]};
  }

 private:
  static constexpr int kAscii = 128;
  static constexpr int kRankBits = 64 - 2 * kTokenBits;
  static constexpr uint64_t kRankMask = (uint64_t{1} << kRankBits) - 1;

  explicit MergeRules(const Vocabulary& vocabulary) : vocabulary_(&vocabulary) {}

  static uint64_t key_of(Token left, Token right) { return static_cast<uint64_t>(left) << kTokenBits | right; }

  size_t home_of(uint64_t key) const { return mix(key) & (slots_.size() - 1); }
  static uint8_t mark_of(uint64_t key) { return 1 << (mix(key) >> 61); }

  size_t slot_of(uint64_t key) const {
    const size_t mask = slots_.size() - 1;
    size_t at = home_of(key);
    while (slots_[at] != 0 && slots_[at] >> kRankBits != key) at = (at + 1) & mask;
    return at;
  }

  const Vocabulary* vocabulary_;
  std::vector<uint32_t> token_ranks_;  // from scores
  std::vector<uint64_t> slots_;        // from pairs: 0 if free, or the pair's key above 1 + its rank
  std::vector<Token> results_;         // from pairs, by rank
  // For each slot, a small Bloom filter of the pairs that hash to it. Most pairs do not merge, and this rejects them
  // without a cache miss.
  std::vector<uint8_t> marks_;
  std::vector<Merge> byte_pairs_;
};

}  // namespace quern::tokenizer
