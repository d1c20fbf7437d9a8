#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/merge_rules.h"

namespace quern::tokenizer {

// A stretch of a word.
struct Symbol {
  uint32_t begin = 0;
  uint32_t end = 0;
  Token token = kNoToken;
};

// Merges the symbols of a word: always the pair of lowest rank, and the leftmost on a tie. It keeps its working memory
// from word to word, so each thread needs its own.
class Merger {
 public:
  explicit Merger(const MergeRules& rules) : rules_(rules) {}

  void merge(std::string_view word, std::vector<Symbol>& symbols);

 private:
  Merge between(const Symbol& left, const Symbol& right) const {
    return rules_.find(left.token, right.token, {word_ + left.begin, right.end - left.begin});
  }
  void merge_by_scanning(std::span<Symbol> symbols);
  void merge_by_queue(std::span<Symbol> symbols);
  uint32_t join(std::span<Symbol> symbols, uint32_t left);

  // A symbol's place in the list of those that remain.
  struct Link {
    uint32_t previous;
    uint32_t next;
    Merge merge;  // with the next symbol
  };

  const MergeRules& rules_;
  const char* word_ = nullptr;
  std::vector<Link> links_;
  std::vector<uint64_t> queue_;  // a heap of ranks above positions
};

}  // namespace quern::tokenizer
