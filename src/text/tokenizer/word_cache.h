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
        entries_(entries_for(text.size())) {}
  ~WordCache() { output_.resize(count_); }
  WordCache(const WordCache&) = delete;
  WordCache& operator=(const WordCache&) = delete;

  using Head = std::array<uint64_t, 2>;  // a word's first bytes, then zeros
  struct Key {
    std::string_view word;
    Head head;
    size_t slot;
  };

  // `word` is a part of the text. This starts to fetch its entry, so it pays to make several keys before using them.
  [[gnu::always_inline]] Key key_of(std::string_view word) const {
    const Head head = head_of(word);
    const uint64_t hash = word.size() > sizeof(Head) ? hash_bytes(word) : mix(head[0] ^ std::rotl(head[1], 29));
    const size_t slot = hash & (entries_.size() - 2);
    __builtin_prefetch(&entries_[slot]);
    return {word, head, slot};
  }

  // Appends the word's tokens. If they are not known, `encode(word, tokens)` supplies them.
  template <class Encode>
  void append(const Key& key, Encode encode) {
    const std::string_view word = key.word;
    const Head head = key.head;
    const bool is_long = word.size() > sizeof(Head);
    const auto holds_word = [&](const Entry& entry) {
      return ((entry.head[0] ^ head[0]) | (entry.head[1] ^ head[1]) | (entry.length ^ word.size())) == 0 &&
             (!is_long || std::memcmp(text_end_ - entry.before_end, word.data(), word.size()) == 0);
    };

    // Two-way set associative, with the most recently used word first.
    Entry& entry = entries_[key.slot];
    if (!holds_word(entry)) {
      std::swap(entry, entries_[key.slot + 1]);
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
    const Token* from = &output_[entry.begin];
    const uint32_t count = entry.count;
    entry.begin = count_;  // the latest copy is likeliest to be in the CPU's cache
    count_ += count;
    for (uint32_t i = 0; i < count; i += sizeof(Block) / sizeof(Token)) write_as(to + i, read_as<Block>(from + i));
  }

 private:
  using Block = std::array<Token, 4>;

  struct Entry {
    Head head{};
    uint32_t length = 0;
    uint32_t before_end = 0;  // where the word is in the text
    uint32_t begin = 0;       // where its tokens are in the output
    uint32_t count = 0;
  };

  // Most words of a short text are new, and few of a long one.
  static size_t entries_for(size_t bytes) {
    return std::bit_ceil(std::clamp<size_t>(std::min(bytes / 8, 4096 + bytes / 128), 2, 1 << 16));
  }

  Head head_of(std::string_view word) const {
    static constexpr std::array<uint64_t, 4> kOnesThenZeros = {~uint64_t{0}, ~uint64_t{0}, 0, 0};
    const size_t length = std::min(word.size(), sizeof(Head));
    const char* from = word.data();
    char last[sizeof(Head)];
    if (static_cast<size_t>(text_end_ - from) < sizeof(Head)) {
      std::fill(std::copy_n(from, length, last), std::end(last), 0);
      from = last;
    }
    const char* mask = reinterpret_cast<const char*>(kOnesThenZeros.data()) + sizeof(Head) - length;
    return {read_as<uint64_t>(from) & read_as<uint64_t>(mask),
            read_as<uint64_t>(from + 8) & read_as<uint64_t>(mask + 8)};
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
