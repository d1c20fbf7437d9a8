// A small vocabulary, and ways to run texts through grammars with it.
#pragma once

#include <cmath>

#include "text/grammar/grammar.h"
#include "tokenizer/vocabularies.h"

namespace quern::test {

// Each byte is its own token. Longer tokens cross the ends of strings and characters, and two share one text.
inline const Tokenizer& small_tokenizer() {
  static const Tokenizer tokenizer =
      VocabularyBuilder("gpt2")
          .set("pre", std::string("gpt-2"))
          .merge({"a b", "ab c", "abc abc", "abcabc abcabc", "abcabcabcabc abcabc", "\" ,", "\" :", "\" }", "{ \"",
                  "c \"", "\\ n", "1 2", "Ã ©", "a Ã", "© b", "Ġ Ġ", "< a"})
          .add({"<think>", "12"}, kUserDefined)
          .add({"<|mark|>", "<|im_end|>"}, kControl)
          .build();
  return tokenizer;
}

inline GrammarMatcher matcher_for(const Grammar& grammar) {
  static const GrammarVocabulary vocabulary(small_tokenizer());
  return {grammar, vocabulary};
}

// Feeds the text byte by byte, and says whether all of it was allowed.
inline bool feed(GrammarMatcher& matcher, std::string_view text) {
  for (const uint8_t byte : text) {
    if (!matcher.allows(byte)) return false;
    matcher.accept(byte);
  }
  return true;
}

inline bool matches(const Grammar& grammar, std::string_view text) {
  GrammarMatcher matcher = matcher_for(grammar);
  return feed(matcher, text) && matcher.complete();
}

inline std::vector<Token> unmasked(GrammarMatcher& matcher, int logit_count) {
  std::vector<float> logits(logit_count, 1);
  matcher.mask(logits);
  std::vector<Token> tokens;
  for (Token token = 0; token < logit_count; ++token) {
    if (!std::isinf(logits[token])) tokens.push_back(token);
  }
  return tokens;
}

}  // namespace quern::test
