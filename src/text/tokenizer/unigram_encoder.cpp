#include <algorithm>
#include <limits>

#include "base/error.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/encoder.h"
#include "text/utf8.h"

namespace quern::tokenizer {
namespace {

constexpr double kUnknownPenalty = 10;  // below the lowest score
// SentencePiece's pieces have at most 16 characters, unless it was trained otherwise.
constexpr size_t kLongestPiece = 256;

std::span<const uint8_t> stored_rules(const gguf::Metadata& metadata) {
  const gguf::Value* value = metadata.find("tokenizer.ggml.precompiled_charsmap");
  if (value == nullptr) return {};
  if (const auto* bytes = std::get_if<std::vector<uint8_t>>(value)) return *bytes;
  fail("tokenizer.ggml.precompiled_charsmap must be an array of bytes");
}

class UnigramEncoder : public Encoder {
 public:
  UnigramEncoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        rules_(stored_rules(metadata)),
        unknown_(vocabulary.required(metadata, "unknown", "<unk>")),
        longest_piece_(std::min(vocabulary.longest_piece(), kLongestPiece)),
        squeezes_(metadata.flag("tokenizer.ggml.remove_extra_whitespaces").value_or(false)) {
    const std::vector<float>* scores = metadata.reals("tokenizer.ggml.scores");
    if (scores == nullptr || std::ssize(*scores) != vocabulary.size())
      fail("tokenizer.ggml.scores must have an entry for each of the {} tokens", vocabulary.size());
    scores_ = *scores;
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (!vocabulary.is_text(token)) continue;
      unknown_score_ = std::min(unknown_score_, scores_[token] - kUnknownPenalty);
      pieces_span_words_ |= vocabulary.piece(token).find(' ', 1) != std::string_view::npos;
    }
  }

  void append(std::string_view text, std::vector<Token>& tokens) const override {
    const std::string normal = normalized(text);
    std::vector<Cut> best;
    for (std::string_view rest = normal; !rest.empty();) append_word(take_word(rest), best, tokens);
  }

  size_t longest_word(std::string_view text) const override {
    const std::string normal = normalized(text);
    size_t longest = 0;
    for (std::string_view rest = normal; !rest.empty();) longest = std::max(longest, take_word(rest).size());
    return longest;
  }

 private:
  // The best way to reach a place in a word, by its last piece.
  struct Cut {
    double score = 0;
    Token token = kNoToken;
    uint32_t start = 0;
  };

  std::string normalized(std::string_view text) const {
    constexpr std::string_view kMark = "\u2581";  // which the vocabulary holds as a space
    const std::string mapped = rules_.apply(text);
    std::string normal;
    for (std::string_view rest = mapped; !rest.empty();) {
      const bool is_mark = rest.starts_with(kMark);
      const char next = is_mark ? ' ' : rest[0];
      if (!squeezes_ || next != ' ' || !normal.ends_with(' ')) normal += next;
      rest.remove_prefix(is_mark ? kMark.size() : 1);
    }
    if (squeezes_ && normal.ends_with(' ')) normal.pop_back();
    return normal;
  }

  std::string_view take_word(std::string_view& rest) const {
    const std::string_view word = pieces_span_words_ ? rest : rest.substr(0, rest.find(' ', 1));
    rest.remove_prefix(word.size());
    return word;
  }

  // Viterbi's search.
  void append_word(std::string_view word, std::vector<Cut>& best, std::vector<Token>& tokens) const {
    best.assign(word.size() + 1, {});
    const auto after = [word](size_t at) { return at + (at < word.size() ? first_char(word.substr(at)).length : 1); };
    for (size_t start = 0; start < word.size(); start = after(start)) {
      const size_t first_end = after(start);
      const size_t last_end = std::max(first_end, std::min(word.size(), start + longest_piece_));
      for (size_t end = first_end; end <= last_end; end = after(end)) {
        const Token token = vocabulary_.find_text(word.substr(start, end - start));
        if (token == kNoToken && end != first_end) continue;
        const double score = best[start].score + (token == kNoToken ? unknown_score_ : scores_[token]);
        if (best[end].token == kNoToken || score > best[end].score)
          best[end] = {score, token == kNoToken ? unknown_ : token, static_cast<uint32_t>(start)};
      }
    }
    const auto before = std::ssize(tokens);
    for (size_t end = word.size(); end > 0; end = best[end].start) {
      // A run of unknown characters is one token.
      const bool repeats = best[end].token == unknown_ && std::ssize(tokens) > before && tokens.back() == unknown_;
      if (!repeats) tokens.push_back(best[end].token);
    }
    std::reverse(tokens.begin() + before, tokens.end());
  }

  const Vocabulary& vocabulary_;
  CharacterMap rules_;
  Token unknown_;
  size_t longest_piece_;
  bool squeezes_;  // runs of spaces, and drops the last
  bool pieces_span_words_ = false;
  std::vector<float> scores_;
  double unknown_score_ = std::numeric_limits<float>::max();
};

}  // namespace

std::unique_ptr<Encoder> make_unigram_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary) {
  return std::make_unique<UnigramEncoder>(metadata, vocabulary);
}

}  // namespace quern::tokenizer
