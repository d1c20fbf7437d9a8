#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/hash.h"

namespace quern::tokenizer {

// Encodes a repeated word by copying the tokens of its last occurrence. It points into the text and the output and
// lasts for one text only, so it needs no lock and leaves nothing behind.
class WordCache {
 public:
  WordCache(size_t text_bytes, std::vector<Token>& output)
      : output_(output), entries_(std::bit_ceil(std::min<size_t>(text_bytes / 8, 1 << 15))) {}

  // Appends the tokens of `word` to the output, through `encode(word)` if they are not known.
  template <class Encode>
  void append(std::string_view word, Encode encode) {
    Entry& entry = entries_[hash_bytes(word) & (entries_.size() - 1)];
    const auto begin = static_cast<uint32_t>(output_.size());
    if (entry.word == word) {
      for (uint32_t i = entry.begin; i < entry.end; ++i) output_.push_back(output_[i]);
    } else {
      encode(word);
    }
    entry = {word, begin,
             static_cast<uint32_t>(output_.size())};  // the latest copy is likeliest to be in the CPU cache
  }

 private:
  struct Entry {
    std::string_view word;
    uint32_t begin = 0;
    uint32_t end = 0;
  };

  std::vector<Token>& output_;
  std::vector<Entry> entries_;
};

}  // namespace quern::tokenizer
