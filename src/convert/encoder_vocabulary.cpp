// WordPiece and Unigram, from tokenizer.json.
#include "base/error.h"
#include "convert/vocabulary.h"
#include "text/base64.h"

namespace quern::convert {
namespace {

constexpr std::string_view kSpaceMark = "\u2581";

Vocabulary read_word_piece(const Json& tokenizer, int64_t rows) {
  constexpr std::string_view kContinues = "##";
  const Json model = tokenizer["model"];
  const Json normalizer = tokenizer["normalizer"];
  model["continuing_subword_prefix"].require_text(kContinues);
  model["max_input_chars_per_word"].require_real(100);
  normalizer["type"].one_of({"BertNormalizer"});
  normalizer["clean_text"].require_flag(true);
  normalizer["handle_chinese_chars"].require_flag(true);
  tokenizer["pre_tokenizer"]["type"].one_of({"BertPreTokenizer"});

  Vocabulary vocabulary = {.scheme = Scheme::kWordPiece, .add_space_prefix = true};
  const bool lowers = normalizer["lowercase"].flag_or(true);
  vocabulary.keys.set("tokenizer.ggml.normalizer.lowercase", lowers);
  vocabulary.keys.set("tokenizer.ggml.normalizer.strip_accents", normalizer["strip_accents"].flag_or(lowers));
  for (const auto& [text, entry] : model["vocab"].members()) {
    const int64_t id = entry.integer();
    if (id < 0 || id >= rows) entry.reject(fmt::format("has id {}, but the model has only {} embeddings", id, rows));
    if (id >= std::ssize(vocabulary.pieces)) vocabulary.pieces.resize(id + 1);
    Piece& piece = vocabulary.pieces[id];
    if (text == model["unk_token"].text()) {
      piece = {text, 0, TokenKind::kUnknown};
    } else {
      const bool continues = text.starts_with(kContinues) && text != kContinues;
      piece.text = continues ? text.substr(kContinues.size()) : std::string(kSpaceMark) + text;
    }
  }
  return vocabulary;
}

// The steps with which Transformers imitates SentencePiece.
void read_unigram_steps(const Json& tokenizer, Vocabulary& vocabulary) {
  bool squeezes = false;
  for (const char* stage : {"normalizer", "pre_tokenizer"}) {
    for (const Json& step : steps_of(tokenizer[stage])) {
      const std::string type = step["type"].text();
      if (type == "Precompiled") {
        const std::string rules = from_base64(step["precompiled_charsmap"].text());
        if (rules.empty()) step["precompiled_charsmap"].reject("is not Base64");
        vocabulary.keys.set("tokenizer.ggml.precompiled_charsmap", std::vector<uint8_t>(rules.begin(), rules.end()));
      } else if (type == "Metaspace") {
        vocabulary.add_space_prefix =
            step["prepend_scheme"].text_or("always") != "never" && step["add_prefix_space"].flag_or(true);
      } else if (type == "WhitespaceSplit" || (type == "Replace" && step["pattern"]["Regex"].text_or("") == " {2,}")) {
        squeezes = true;
      } else if (type != "Strip") {
        step.reject("is " + type + ", which is not supported");
      }
    }
  }
  vocabulary.keys.set("tokenizer.ggml.remove_extra_whitespaces", squeezes);
}

Vocabulary read_unigram(const Json& tokenizer, int64_t rows) {
  const Json model = tokenizer["model"];
  model["byte_fallback"].require_flag(false);
  Vocabulary vocabulary = {.scheme = Scheme::kUnigram};
  for (const Json& entry : model["vocab"].items()) {
    const std::vector<Json> pair = entry.items();
    if (pair.size() != 2) entry.reject("must be a token and its score");
    vocabulary.pieces.push_back({pair[0].text(), pair[1].single()});
  }
  const int64_t count = std::ssize(vocabulary.pieces);
  if (count > rows)
    model["vocab"].reject(fmt::format("has {} tokens, but the model has only {} embeddings", count, rows));
  const int64_t unknown = model["unk_id"].integer();
  if (unknown < 0 || unknown >= count) model["unk_id"].reject("is not in the vocabulary");
  vocabulary.pieces[unknown].kind = TokenKind::kUnknown;
  read_unigram_steps(tokenizer, vocabulary);
  return vocabulary;
}

}  // namespace

std::optional<Vocabulary> read_encoder_vocabulary(const Json& tokenizer, int64_t rows) {
  // Older files do not name the scheme.
  const Json model = tokenizer["model"];
  if (model["type"].text_or(model["max_input_chars_per_word"] ? "WordPiece" : "") == "WordPiece")
    return read_word_piece(tokenizer, rows);
  if (model["vocab"].is_array()) return read_unigram(tokenizer, rows);
  return std::nullopt;
}

}  // namespace quern::convert
