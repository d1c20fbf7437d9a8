// Byte-level BPE.
#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "text/tokenizer/encoder.h"
#include "text/tokenizer/merger.h"
#include "text/tokenizer/word_cache.h"
#include "text/tokenizer/word_splitter.h"
#include "text/utf8.h"

namespace quern::tokenizer {
namespace {

// A vocabulary may lack bytes that its training text never held, as SmolLM2's does. The original tokenizer skips them.
std::array<Token, 256> find_byte_tokens(const Vocabulary& vocabulary) {
  std::array<Token, 256> tokens{};
  for (int byte = 0; byte < 256; ++byte) {
    tokens[byte] = vocabulary.find(std::string(1, static_cast<char>(byte)));
    if (tokens[byte] == kNoToken && (byte == '\n' || (byte >= ' ' && byte <= '~'))) {
      fail("the vocabulary has no token for the byte 0x{:02X}, so it cannot encode plain text", byte);
    }
  }
  return tokens;
}

MergeRules read_rules(const gguf::Metadata& metadata, const Vocabulary& vocabulary, const PreTokenizer& pre) {
  if (pre.has(PreTokenizer::kRanksById)) return MergeRules::from_scores(vocabulary, nullptr);
  if (const auto* pairs = metadata.texts("tokenizer.ggml.merges")) return MergeRules::from_pairs(vocabulary, *pairs);
  fail("the vocabulary has no merges: tokenizer.ggml.merges is missing");
}

size_t invalid_length(std::string_view text) {
  size_t length = 0;
  while (length < text.size() && !first_char(text.substr(length)).valid()) ++length;
  return length;
}

class ByteEncoder final : public Encoder {
 public:
  ByteEncoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary, const PreTokenizer& pre)
      : vocabulary_(vocabulary),
        byte_tokens_(find_byte_tokens(vocabulary)),
        rules_(read_rules(metadata, vocabulary, pre)),
        splitter_(pre.steps, pre.ascii.has_value()),
        ascii_(pre.ascii),
        whole_words_(metadata.flag("tokenizer.ggml.ignore_merges").value_or(pre.has(PreTokenizer::kWholeWords))) {
    rules_.index_bytes(byte_tokens_);
  }

  void append(std::string_view text, std::vector<Token>& tokens) const override {
    Work work{WordSplitter::Scanner(splitter_), Merger(rules_), {}};
    while (!text.empty()) {
      const std::string_view valid = text.substr(0, valid_utf8_length(text));
      append_words(valid, work, tokens);
      text.remove_prefix(valid.size());

      // Patterns apply to characters, so a run of bytes that are none counts as a word.
      const std::string_view invalid = text.substr(0, invalid_length(text));
      append_word(invalid, work, tokens);
      text.remove_prefix(invalid.size());
    }
  }

  size_t longest_word(std::string_view text) const override {
    size_t longest = 0;
    WordSplitter::Scanner(splitter_).split(text,
                                           [&](std::string_view word) { longest = std::max(longest, word.size()); });
    return longest;
  }

 private:
  struct Work {
    WordSplitter::Scanner scanner;
    Merger merger;
    std::vector<Symbol> symbols;
  };

  void append_words(std::string_view text, Work& work, std::vector<Token>& tokens) const {
    WordCache cache(text, tokens);
    const auto encode = [&](auto word, auto& fresh) { append_word(word, work, fresh); };
    if (!ascii_)
      return work.scanner.split(text, [&](std::string_view word) { cache.append(cache.key_of(word), encode); });

    const AsciiWords ascii(*ascii_, text);
    std::array<WordCache::Key, 32> keys;
    for (size_t at = 0; at < text.size();) {
      size_t count = 0;
      for (; count < keys.size() && at < text.size(); ++count) {
        size_t end = ascii.word_end(at);
        if (end == AsciiWords::kUndecided) end = at + work.scanner.word_length(text.substr(at));
        keys[count] = cache.key_of({&text[at], end - at});
        at = end;
      }
      for (const WordCache::Key& key : std::span(keys).first(count)) cache.append(key, encode);
    }
  }

  void append_word(std::string_view word, Work& work, std::vector<Token>& tokens) const {
    if (const Token whole = whole_words_ ? vocabulary_.find_text(word) : kNoToken; whole != kNoToken) {
      tokens.push_back(whole);
      return;
    }
    work.symbols.clear();
    for (uint32_t at = 0; at < word.size(); ++at) {
      const Token token = byte_tokens_[static_cast<uint8_t>(word[at])];
      if (token != kNoToken) work.symbols.push_back({at, at + 1, token});
    }
    work.merger.merge(word, work.symbols);
    for (const Symbol& symbol : work.symbols) tokens.push_back(symbol.token);
  }

  const Vocabulary& vocabulary_;
  std::array<Token, 256> byte_tokens_;
  MergeRules rules_;
  WordSplitter splitter_;
  std::optional<AsciiRules> ascii_;
  bool whole_words_;
};

}  // namespace

std::unique_ptr<Encoder> make_byte_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                           const PreTokenizer& pre) {
  return std::make_unique<ByteEncoder>(metadata, vocabulary, pre);
}

}  // namespace quern::tokenizer
