#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/hash.h"

namespace quern::tokenizer {

// Encodes a repeated word by copying the tokens of its last occurrence. It points into the text and the output and
// lasts for one text only, so it needs no lock and leaves nothing behind.
//
// Words and their tokens are handled in blocks of a fixed size, which spares a mispredicted branch on each length.
// The output therefore has spare room at its end until the cache is destroyed.
class WordCache {
 public:
  WordCache(std::string_view text, std::vector<Token>& output)
      : text_end_(text.data() + text.size()),
        output_(output),
        count_(output.size()),
        entries_(std::bit_ceil(std::clamp<size_t>(text.size() / 8, 2, 1 << 15))) {}
  ~WordCache() { output_.resize(count_); }
  WordCache(const WordCache&) = delete;
  WordCache& operator=(const WordCache&) = delete;

  // Appends the tokens of `word`, a part of the text. If they are not known, `encode(word, tokens)` supplies them.
  template <class Encode>
  void append(std::string_view word, Encode encode) {
    const Head head = head_of(word);
    const bool is_long = word.size() > sizeof(Head);
    const uint64_t hash = is_long ? hash_bytes(word) : mix(mix(head[0]) ^ head[1]);
    const auto holds_word = [&](const Entry& entry) {
      return ((entry.head[0] ^ head[0]) | (entry.head[1] ^ head[1]) | (entry.length ^ word.size())) == 0 &&
             (!is_long || std::memcmp(text_end_ - entry.before_end, word.data(), word.size()) == 0);
    };

    // A word has two places. The first holds the word that was used last.
    const size_t slot = hash & (entries_.size() - 2);
    Entry& entry = entries_[slot];
    if (!holds_word(entry)) {
      std::swap(entry, entries_[slot + 1]);
      if (!holds_word(entry)) {
        fresh_.clear();
        encode(word, fresh_);
        entry = {head, static_cast<uint32_t>(word.size()), static_cast<uint32_t>(text_end_ - word.data()), count_,
                 static_cast<uint32_t>(fresh_.size())};
        std::ranges::copy(fresh_, room_for(entry.count));
        count_ += entry.count;
        return;
      }
    }
    Token* to = room_for(entry.count);
    for (uint32_t i = 0; i < entry.count; i += sizeof(Block) / sizeof(Token)) {
      write_as(to + i, read_as<Block>(&output_[entry.begin + i]));
    }
    entry.begin = count_;  // the latest copy is likeliest to be in the CPU's cache
    count_ += entry.count;
  }

 private:
  using Head = std::array<uint64_t, 2>;  // a word's first bytes, then zeros
  using Block = std::array<Token, 4>;

  struct Entry {
    Head head{};
    uint32_t length = 0;
    uint32_t before_end = 0;  // where the word is in the text
    uint32_t begin = 0;       // where its tokens are in the output
    uint32_t count = 0;
  };

  Head head_of(std::string_view word) const {
    static constexpr std::array<uint64_t, 4> kOnesThenZeros = {~uint64_t{0}, ~uint64_t{0}, 0, 0};
    const size_t length = std::min(word.size(), sizeof(Head));
    Head head{};
    if (static_cast<size_t>(text_end_ - word.data()) < sizeof(Head)) {
      std::memcpy(head.data(), word.data(), length);
      return head;
    }
    head = read_as<Head>(word.data());
    const auto mask = read_as<Head>(reinterpret_cast<const char*>(kOnesThenZeros.data()) + sizeof(Head) - length);
    return {head[0] & mask[0], head[1] & mask[1]};
  }

  Token* room_for(size_t tokens) {
    constexpr size_t kSpare = sizeof(Block) / sizeof(Token);
    if (output_.size() < count_ + tokens + kSpare) output_.resize(count_ + tokens + kSpare + entries_.size() / 8);
    return &output_[count_];
  }

  const char* text_end_;
  std::vector<Token>& output_;
  uint32_t count_;
  std::vector<Entry> entries_;
  std::vector<Token> fresh_;
};

}  // namespace quern::tokenizer
