// GGUF marks the first piece of a word with a space, where BERT's own files mark the others with ##.
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "text/tokenizer/encoder.h"
#include "text/utf8.h"

namespace quern::tokenizer {
namespace {

constexpr int kLongestWord = 100;  // in characters; a longer one is unknown

bool is_dropped(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const utf8proc_category_t category = utf8proc_category(code);
  return code == 0xFFFD || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

// Punctuation, ASCII's symbols and Han characters.
bool is_a_word_alone(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kRanges[] = {
      {'!', '/'},       {':', '@'},         {'[', '`'},         {'{', '~'},         {0x3400, 0x4DBF},  {0x4E00, 0x9FFF},
      {0xF900, 0xFAFF}, {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  const utf8proc_category_t category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO) ||
         std::ranges::any_of(kRanges, [code](auto range) { return code >= range.first && code <= range.second; });
}

class WordPieceEncoder : public Encoder {
 public:
  WordPieceEncoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        unknown_(vocabulary.required(metadata, "unknown", "[UNK]")),
        longest_piece_(vocabulary.longest_piece()),
        lowers_(metadata.flag("tokenizer.ggml.normalizer.lowercase").value_or(true)),
        strips_accents_(metadata.flag("tokenizer.ggml.normalizer.strip_accents").value_or(lowers_)) {}

  void append(std::string_view text, std::vector<Token>& tokens) const override {
    std::string word = " ";
    int characters = 0;
    const auto end_word = [&] {
      if (characters == 0) return;
      if (characters > kLongestWord || !append_pieces(word, tokens)) tokens.push_back(unknown_);
      word.resize(1);
      characters = 0;
    };
    for_each_normalized(text, [&](char32_t code) {
      if (is_white_space(code)) return end_word();
      const bool alone = is_a_word_alone(code);
      if (alone) end_word();
      if (++characters <= kLongestWord) append_utf8(word, code);
      if (alone) end_word();
    });
    end_word();
  }

  size_t longest_word(std::string_view /*text*/) const override { return 4 * kLongestWord; }

 private:
  template <class Take>
  void for_each_normalized(std::string_view text, const Take& take) const {
    while (!text.empty()) {
      const Utf8Char next = first_char(text);
      text.remove_prefix(next.length);
      if (!next.valid() || is_dropped(next.code)) continue;
      std::array<int32_t, 8> parts = {static_cast<int32_t>(next.code)};  // a canonical decomposition has at most 4
      const auto count =
          strips_accents_ && next.code >= 0x80
              ? utf8proc_decompose_char(next.code, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr)
              : 1;
      for (const int32_t code : std::span(parts).first(count)) {
        if (strips_accents_ && utf8proc_category(code) == UTF8PROC_CATEGORY_MN) continue;
        take(lowers_ ? utf8proc_tolower(code) : code);
        // The dotted capital I is the one letter whose lower case is two characters.
        if (lowers_ && code == 0x130) take(0x307);
      }
    }
  }

  // Appends nothing if a part of the word has no piece.
  bool append_pieces(std::string_view word, std::vector<Token>& tokens) const {
    const size_t before = tokens.size();
    while (!word.empty()) {
      size_t length = std::min(word.size(), longest_piece_);
      while (length > 0 && vocabulary_.find_text(word.substr(0, length)) == kNoToken) --length;
      if (length == 0 || word.substr(0, length) == " ") {
        tokens.resize(before);
        return false;
      }
      tokens.push_back(vocabulary_.find_text(word.substr(0, length)));
      word.remove_prefix(length);
    }
    return true;
  }

  const Vocabulary& vocabulary_;
  Token unknown_;
  size_t longest_piece_;
  bool lowers_;
  bool strips_accents_;
};

}  // namespace

std::unique_ptr<Encoder> make_word_piece_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  return std::make_unique<WordPieceEncoder>(metadata, vocabulary);
}

}  // namespace quern::tokenizer
