#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "convert/vocabulary.h"
#include "text/tokenizer/pre_tokenizers.h"

namespace quern::convert {
namespace {

using tokenizer::PreTokenizer;
using tokenizer::SplitStep;

// Some files have line ends in a pattern, where others have their escapes.
std::string with_escaped_line_ends(std::string_view pattern) {
  std::string escaped;
  for (const char c : pattern) escaped += c == '\r' ? "\\r" : c == '\n' ? "\\n" : std::string(1, c);
  return escaped;
}

struct Splits {
  std::vector<SplitStep> steps;
  bool drops_gaps = false;  // between the matches of a step
};

Splits read_splits(const Json& stage) {
  Splits splits;
  for (const Json& step : steps_of(stage)) {
    const std::string type = step["type"].text();
    const std::string behavior = step["behavior"].text_or("");
    const bool inverted = step["invert"].flag_or(false);
    if (type == "ByteLevel") {
      step["add_prefix_space"].require_flag(false);
      if (step["use_regex"].flag_or(true)) splits.steps.push_back({tokenizer::kGpt2Pattern});
    } else if (type == "Digits") {
      splits.steps.push_back({step["individual_digits"].flag_or(false) ? R"(\p{N})" : R"(\p{N}+)"});
    } else if (type == "Split" && step["pattern"]["Regex"] &&
               (inverted ? behavior == "Removed" : behavior == "Isolated" || behavior == "MergedWithNext")) {
      splits.steps.push_back({with_escaped_line_ends(step["pattern"]["Regex"].text()),
                              behavior == "MergedWithNext" ? SplitStep::Cut::kBefore : SplitStep::Cut::kAround});
      splits.drops_gaps |= inverted;
    } else {
      stage.reject(fmt::format("is not one that Quern knows: it has this kind of {} step", type));
    }
  }
  return splits;
}

// GGUF names a pre-tokenizer instead of holding its steps, so only steps that have a name can be imported.
void name_pre_tokenizer(const Json& description, Vocabulary& vocabulary) {
  for (const Json& step : steps_of(description["normalizer"])) {
    if (step["type"].text() != "NFC") step.reject("is " + step["type"].text() + ", which is not supported");
  }
  const Splits splits = read_splits(description["pre_tokenizer"]);
  const bool whole_words = description["model"]["ignore_merges"].flag_or(false);
  const PreTokenizer* found = nullptr;
  for (const PreTokenizer& pre : tokenizer::pre_tokenizers()) {
    // A pattern with rules for ASCII matches at every character, and so leaves no gaps.
    if (splits.steps != (pre.original.empty() ? pre.steps : pre.original) || (splits.drops_gaps && !pre.ascii))
      continue;
    if (pre.has(PreTokenizer::kCharacters) || pre.normalize != nullptr) continue;
    if (found == nullptr ||
        (found->has(PreTokenizer::kWholeWords) != whole_words && pre.has(PreTokenizer::kWholeWords) == whole_words))
      found = &pre;
  }
  if (found == nullptr) {
    std::string patterns;
    for (const SplitStep& step : splits.steps) patterns += " " + step.pattern;
    description["pre_tokenizer"].reject("is not one that Quern knows:" + patterns);
  }
  vocabulary.pre = found->names[0];
  if (found->has(PreTokenizer::kWholeWords) != whole_words) vocabulary.ignore_merges = whole_words;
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

std::vector<Json> steps_of(const Json& stage) {
  if (!stage) return {};
  if (stage["type"].text() != "Sequence") return {stage};
  return stage["pretokenizers"].otherwise(stage["normalizers"]).items();
}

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
    model["type"].reject("is " + model["type"].text() + "; BPE, WordPiece and Unigram are supported");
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
    name_pre_tokenizer(tokenizer, vocabulary);
  } else {
    if (!model["byte_fallback"].flag_or(false)) model.reject("is neither byte-level nor has byte_fallback");
    vocabulary.add_space_prefix = read_space_prefix(tokenizer);
    score_by_merges(model, vocabulary.pieces);
  }
  return vocabulary;
}

}  // namespace quern::convert
