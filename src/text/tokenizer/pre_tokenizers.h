// The ways in which BPE vocabularies divide a text into words, by the names in `tokenizer.ggml.pre`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "text/tokenizer/ascii_words.h"
#include "text/tokenizer/vocabulary.h"
#include "text/tokenizer/word_splitter.h"

namespace quern::tokenizer {

// The pattern that is built into the ByteLevel step of a tokenizer.json.
inline constexpr const char* kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct PreTokenizer {
  // Keys of the file override the first three.
  enum Option : unsigned {
    kNfc = 1,         // the text is normalized first
    kWholeWords = 2,  // a word that is a token needs no merges
    kAddsBos = 4,
    kNeedsBos = 8,     // whatever the file says
    kRanksById = 16,   // as in tiktoken: any two tokens merge into one that spells them, the lowest id first
    kCharacters = 32,  // merges start from characters and not bytes, and stay within a line
  };

  std::vector<std::string_view> names;
  std::vector<SplitStep> steps;
  unsigned options = 0;
  // Only beside a single step that matches at every character, with which it must agree.
  std::optional<AsciiRules> ascii;
  std::string (*normalize)(std::string_view) = nullptr;
  // The steps as tokenizer.json has them, where `steps` give the same words in a quicker way.
  std::vector<SplitStep> original;

  bool has(Option option) const { return (options & option) != 0; }
};

// Of those with equal steps, the best known comes first.
std::span<const PreTokenizer> pre_tokenizers();

// Null for an unknown name.
const PreTokenizer* pre_tokenizer_named(std::string_view name);

// The one that a file names, or else the likeliest.
const PreTokenizer& find_pre_tokenizer(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace quern::tokenizer
