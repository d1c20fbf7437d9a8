#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "convert/vocabulary.h"

namespace quern::convert {
namespace {

struct PreTokenizer {
  std::string_view name;
  std::string_view steps;  // as `describe_step` writes them
};

// GGUF names a pre-tokenizer instead of holding its pattern, so only the patterns that have a name can be imported.
constexpr PreTokenizer kPreTokenizers[] = {
    {"gpt-2", "<words>"},
    {"smollm", "<digits><words>"},
    {"llama-bpe",
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|)"
     R"(\s+(?!\S)|\s+)"},
    // Spelled otherwise, but splits every text as the one above does.
    {"lfm2", R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|)"
             R"(\s+(?!\S)|\s)"},
    {"qwen2", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|)"
              R"(\s+(?!\S)|\s+)"},
    {"qwen35", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|)"
               R"(\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {"tekken", R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
               R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
               R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
};

// A stage of the tokenizer is nothing, one step, or a sequence of steps.
std::vector<Json> steps_of(const Json& stage) {
  if (!stage) return {};
  if (stage["type"].text() != "Sequence") return {stage};
  return stage["pretokenizers"].otherwise(stage["normalizers"]).items();
}

std::string describe_step(const Json& step) {
  const std::string type = step["type"].text();
  if (type == "ByteLevel") {
    return std::string(step["add_prefix_space"].flag_or(false) ? "<space prefix>" : "") +
           (step["use_regex"].flag_or(true) ? "<words>" : "");
  }
  if (type == "Digits" && step["individual_digits"].flag_or(false)) return "<digits>";
  if (type == "Split" && step["pattern"]["Regex"]) {
    // Keeping only the matches is the same as isolating them, since every known pattern matches all text.
    const std::string keeps_matches = step["invert"].flag_or(false) ? "Removed" : "Isolated";
    if (step["behavior"].text() == keeps_matches) return step["pattern"]["Regex"].text();
  }
  return "<" + type + ">";
}

std::string name_pre_tokenizer(const Json& tokenizer) {
  std::string steps;
  for (const Json& step : steps_of(tokenizer["pre_tokenizer"])) steps += describe_step(step);
  const auto* known = std::ranges::find(kPreTokenizers, steps, &PreTokenizer::steps);
  if (known == std::end(kPreTokenizers)) tokenizer["pre_tokenizer"].reject("is not one that Quern knows: " + steps);
  for (const Json& step : steps_of(tokenizer["normalizer"])) {
    if (step["type"].text() != "NFC") step.reject("is " + step["type"].text() + ", which is not supported");
  }
  // Llama 3's name also says that a word that is a token needs no merges.
  if (known->name == "llama-bpe" && !tokenizer["model"]["ignore_merges"].flag_or(false)) return "dbrx";
  return std::string(known->name);
}

// Older files write a merge as "left right", newer ones as a pair.
std::pair<std::string, std::string> read_merge(const Json& merge) {
  if (merge.is_text()) {
    const std::string& text = merge.text();
    const size_t space = text.find(' ', 1);
    if (space != std::string::npos) return {text.substr(0, space), text.substr(space + 1)};
  } else if (const std::vector<Json> pair = merge.items(); pair.size() == 2) {
    return {pair[0].text(), pair[1].text()};
  }
  merge.reject("must name two tokens");
}

// Whether a space goes before the text. Either the normalizer or the pre-tokenizer may put it there.
bool read_space_prefix(const Json& tokenizer) {
  bool prefix = false;
  for (const char* stage : {"normalizer", "pre_tokenizer"}) {
    for (const Json& step : steps_of(tokenizer[stage])) {
      const std::string type = step["type"].text();
      if (type == "Prepend") {
        prefix = true;
      } else if (type == "Metaspace") {
        prefix |= step["prepend_scheme"].text_or("always") != "never" && step["add_prefix_space"].flag_or(true);
      } else if ((type != "Replace" && type != "Split") || step["pattern"]["String"].text_or("") != " ") {
        // Gemma splits at spaces, but only after replacing them all.
        step.reject("is " + type + ", which is not supported");
      }
    }
  }
  return prefix;
}

// SentencePiece merges by the score of the result, so the earlier a token's first merge, the higher its score.
void score_by_merges(const Json& model, std::vector<Piece>& pieces) {
  std::unordered_map<std::string, size_t> ranks;
  const std::vector<Json> merges = model["merges"].items();
  for (size_t rank = 0; rank < merges.size(); ++rank) {
    const auto [left, right] = read_merge(merges[rank]);
    ranks.emplace(left + right, rank);
  }
  const std::string unknown = model["unk_token"].text_or("");
  for (Piece& piece : pieces) {
    const auto found = ranks.find(piece.text);
    piece.score = -static_cast<float>(found != ranks.end() ? found->second : merges.size());
    if (piece.text.size() == 6 && piece.text.starts_with("<0x") && piece.text.ends_with('>')) {
      piece.kind = TokenKind::kByte;
    } else if (piece.text == unknown) {
      piece.kind = TokenKind::kUnknown;
    }
  }
}

}  // namespace

bool is_byte_level(const Json& tokenizer) {
  return std::ranges::any_of(steps_of(tokenizer["pre_tokenizer"]),
                             [](const Json& step) { return step["type"].text() == "ByteLevel"; });
}

bool normalizes_to_nfc(const Json& tokenizer) {
  return std::ranges::any_of(steps_of(tokenizer["normalizer"]),
                             [](const Json& step) { return step["type"].text() == "NFC"; });
}

std::string prepend_scheme(const Json& tokenizer) {
  for (const Json& step : steps_of(tokenizer["pre_tokenizer"])) {
    if (step["type"].text() == "Metaspace") return step["prepend_scheme"].text_or("always");
  }
  return "";
}

Vocabulary read_tokenizer_json(const Json& tokenizer, Scheme scheme, int64_t rows) {
  const Json model = tokenizer["model"];
  if (model["type"].text_or("BPE") != "BPE")
    model["type"].reject("is " + model["type"].text() + "; only BPE is supported");
  if (!model["vocab"]) model["vocab"].reject("is missing");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].is_off()) model[affix].reject("is not supported");
  }

  Vocabulary vocabulary = {.scheme = scheme};
  for (auto& [text, entry] : model["vocab"].members()) {
    const int64_t id = entry.integer();
    if (id < 0 || id >= rows) entry.reject(fmt::format("has id {}, but the model has only {} embeddings", id, rows));
    if (id >= std::ssize(vocabulary.pieces)) vocabulary.pieces.resize(id + 1);
    if (!vocabulary.pieces[id].text.empty()) entry.reject(fmt::format("shares id {} with another token", id));
    vocabulary.pieces[id].text = std::move(text);
  }

  if (scheme != Scheme::kSentencePiece) {
    for (const Json& merge : model["merges"].items()) {
      const auto [left, right] = read_merge(merge);
      vocabulary.merges.push_back(fmt::format("{} {}", left, right));
    }
  }
  if (scheme == Scheme::kByteLevel) {
    vocabulary.pre = name_pre_tokenizer(tokenizer);
  } else {
    if (!model["byte_fallback"].flag_or(false)) model.reject("is neither byte-level nor has byte_fallback");
    vocabulary.add_space_prefix = read_space_prefix(tokenizer);
    score_by_merges(model, vocabulary.pieces);
  }
  return vocabulary;
}

}  // namespace quern::convert
