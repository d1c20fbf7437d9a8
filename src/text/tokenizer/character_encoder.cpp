// SentencePiece and Gemma 4's BPE. Both merge characters, and write one that has no token as bytes.
#include <algorithm>
#include <array>
#include <bitset>
#include <optional>

#include "base/error.h"
#include "text/tokenizer/encoder.h"
#include "text/tokenizer/merger.h"
#include "text/tokenizer/word_cache.h"
#include "text/utf8.h"

namespace quern::tokenizer {
namespace {

// What to write for a character that has no token: its bytes, or <unk> in a vocabulary that has no byte tokens.
class Fallback {
 public:
  Fallback(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
    bytes_.fill(kNoToken);
    bool has_bytes = false;
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (vocabulary.kind(token) != Kind::kByte) continue;
      bytes_[static_cast<uint8_t>(vocabulary.piece(token)[0])] = token;
      has_bytes = true;
    }
    if (!has_bytes) {
      unknown_ = vocabulary.named(metadata, "unknown").value_or(vocabulary.find("<unk>"));
      if (unknown_ == kNoToken) fail("the vocabulary has neither byte tokens nor a token for unknown characters");
      return;
    }
    for (int byte = 0; byte < 256; ++byte) {
      if (bytes_[byte] == kNoToken) bytes_[byte] = vocabulary.find_text(std::string(1, static_cast<char>(byte)));
      if (bytes_[byte] == kNoToken) fail("the vocabulary lacks the byte token <0x{:02X}>", byte);
    }
  }

  void append(std::string_view character, std::vector<Token>& tokens) const {
    if (unknown_ != kNoToken) {
      tokens.push_back(unknown_);
      return;
    }
    for (const char byte : character) tokens.push_back(bytes_[static_cast<uint8_t>(byte)]);
  }

  // SentencePiece writes one <unk> for a whole run of unknown characters.
  void fuse_unknown(std::vector<Token>& tokens, size_t from) const {
    if (unknown_ == kNoToken) return;
    const auto both_unknown = [this](Token a, Token b) { return a == unknown_ && b == unknown_; };
    tokens.erase(std::unique(tokens.begin() + from, tokens.end(), both_unknown), tokens.end());
  }

 private:
  std::array<Token, 256> bytes_{};
  Token unknown_ = kNoToken;
};

// These models have no words, but no merge can join two bytes that are neighbours in no token. Cutting the text there
// gives the same tokens from short stretches, which repeat and so can be cached.
class SplitPoints {
 public:
  explicit SplitPoints(const Vocabulary& vocabulary) {
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (!vocabulary.is_text(token)) continue;
      const std::string_view piece = vocabulary.piece(token);
      for (size_t at = 1; at < piece.size(); ++at) joined_[pair_before(piece, at)] = true;
    }
  }

  size_t word_length(std::string_view text) const {
    size_t at = 1;
    while (at < text.size() && (joined_[pair_before(text, at)] || (text[at] & 0xC0) == 0x80)) ++at;
    return at;
  }

 private:
  static uint16_t pair_before(std::string_view text, size_t at) { return read_as<uint16_t>(&text[at - 1]); }

  std::bitset<1 << 16> joined_;
};

class CharacterEncoder final : public Encoder {
 public:
  // SentencePiece has no pre-tokenizer.
  CharacterEncoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary, MergeRules rules,
                   const PreTokenizer* pre)
      : vocabulary_(vocabulary),
        rules_(std::move(rules)),
        fallback_(metadata, vocabulary),
        split_points_(vocabulary),
        by_line_(pre != nullptr) {
    if (pre != nullptr && !pre->steps.empty()) splitter_.emplace(pre->steps, false);
  }

  void append(std::string_view text, std::vector<Token>& tokens) const override {
    // The original tokenizers write spaces as U+2581, so they take that character for a space too.
    std::string plain;
    append_unspelled(plain, text, Spelling::kSpaceMark);

    const size_t first = tokens.size();
    if (Work work{WordCache(plain, tokens), Merger(rules_), {}}; by_line_) {
      append_lines(plain, work);
    } else {
      append_words(plain, work);
    }
    if (!by_line_) fallback_.fuse_unknown(tokens, first);
  }

  size_t longest_word(std::string_view text) const override {
    std::string plain;
    append_unspelled(plain, text, Spelling::kSpaceMark);
    size_t longest = 0;
    for (std::string_view rest = plain; !rest.empty();) {
      const size_t length = split_points_.word_length(rest);
      longest = std::max(longest, length);
      rest.remove_prefix(length);
    }
    return longest;
  }

 private:
  struct Work {
    WordCache cache;
    Merger merger;
    std::vector<Symbol> symbols;
  };

  void append_lines(std::string_view text, Work& work) const {
    std::optional<WordSplitter::Scanner> scanner;
    if (splitter_) scanner.emplace(*splitter_);
    while (!text.empty()) {
      const bool newlines = text[0] == '\n';
      const std::string_view run = text.substr(0, newlines ? text.find_first_not_of('\n') : text.find('\n'));
      if (const Token whole = newlines ? vocabulary_.find_text(run) : kNoToken; whole != kNoToken) {
        work.cache.append(work.cache.key_of(run), [whole](auto, auto& fresh) { fresh.push_back(whole); });
      } else if (scanner) {
        scanner->split(run, [&](std::string_view word) { append_words(word, work); });
      } else {
        append_words(run, work);
      }
      text.remove_prefix(run.size());
    }
  }

  void append_words(std::string_view text, Work& work) const {
    while (!text.empty()) {
      const size_t length = split_points_.word_length(text);
      work.cache.append(work.cache.key_of(text.substr(0, length)),
                        [&](auto word, auto& fresh) { append_word(word, work, fresh); });
      text.remove_prefix(length);
    }
  }

  void append_word(std::string_view word, Work& work, std::vector<Token>& tokens) const {
    work.symbols.clear();
    for (uint32_t at = 0; at < word.size(); at = work.symbols.back().end) {
      const uint32_t length = first_char(word.substr(at)).length;
      work.symbols.push_back({at, at + length, vocabulary_.find_text(word.substr(at, length))});
    }
    work.merger.merge(word, work.symbols);
    for (const Symbol& symbol : work.symbols) {
      if (symbol.token == kNoToken) {
        fallback_.append(word.substr(symbol.begin, symbol.end - symbol.begin), tokens);
      } else {
        tokens.push_back(symbol.token);
      }
    }
  }

  const Vocabulary& vocabulary_;
  MergeRules rules_;
  Fallback fallback_;
  SplitPoints split_points_;
  bool by_line_;                          // lines and runs of newlines are encoded apart
  std::optional<WordSplitter> splitter_;  // of a line
};

}  // namespace

std::unique_ptr<Encoder> make_sentence_piece_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  MergeRules rules = MergeRules::from_scores(vocabulary, metadata.reals("tokenizer.ggml.scores"));
  return std::make_unique<CharacterEncoder>(metadata, vocabulary, std::move(rules), nullptr);
}

std::unique_ptr<Encoder> make_line_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                           const PreTokenizer& pre) {
  const auto* pairs = metadata.texts("tokenizer.ggml.merges");
  if (pairs == nullptr) fail("the vocabulary has no merges: tokenizer.ggml.merges is missing");
  return std::make_unique<CharacterEncoder>(metadata, vocabulary, MergeRules::from_pairs(vocabulary, *pairs), &pre);
}

}  // namespace quern::tokenizer
