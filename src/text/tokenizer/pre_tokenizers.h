// The ways in which byte-level BPE vocabularies divide a text into words, by the names in `tokenizer.ggml.pre`.
#pragma once

#include <string>

#include "gguf/metadata.h"
#include "text/tokenizer/ascii_words.h"
#include "text/tokenizer/vocabulary.h"

namespace quern::tokenizer {

struct PreTokenizer {
  std::string pattern;       // for PCRE2; it matches at every character
  AsciiRules ascii;          // must agree with the pattern
  bool nfc = false;          // normalize the text first, unless the file says otherwise
  bool whole_words = false;  // a word that is a token needs no merges
  bool adds_bos = false;     // unless the file says otherwise
  bool ranks_by_id = false;  // as in tiktoken: any two tokens merge into one that spells them, the lowest id first
};

PreTokenizer find_pre_tokenizer(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace quern::tokenizer
