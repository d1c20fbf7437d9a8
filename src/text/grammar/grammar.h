#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace quern {

class Tokenizer;

namespace grammar {
struct Network;
class TokenIndex;
}  // namespace grammar

// The texts that a reply may be. It never changes, is cheap to copy, and may be shared between threads.
class Grammar {
 public:
  // Reads llama.cpp's GBNF, starting from the rule `root`. Errors give the line.
  static Grammar from_gbnf(std::string_view source);

  explicit Grammar(std::shared_ptr<const grammar::Network> network) : network_(std::move(network)) {}
  const grammar::Network& network() const { return *network_; }

 private:
  std::shared_ptr<const grammar::Network> network_;
};

// A vocabulary arranged for matching. Make one for each model: that takes some tens of milliseconds. It is cheap to
// copy and may be shared between threads. The tokenizer must outlive it and its matchers.
class GrammarVocabulary {
 public:
  explicit GrammarVocabulary(const Tokenizer& tokenizer);
  const grammar::TokenIndex& index() const { return *index_; }

 private:
  std::shared_ptr<const grammar::TokenIndex> index_;
};

// Follows one reply through a grammar. Whatever it allows can be completed, and a token that ends generation is allowed
// only once the text is complete.
//
// Work and memory are bounded: the constructor, `allows`, `mask` and `accept` throw an Error if the grammar proves too
// ambiguous to follow. That ends the reply; catch it before it leaves a callback of the engine.
class GrammarMatcher {
 public:
  GrammarMatcher(const Grammar& grammar, const GrammarVocabulary& vocabulary);
  ~GrammarMatcher();
  GrammarMatcher(GrammarMatcher&&) noexcept;
  GrammarMatcher& operator=(GrammarMatcher&&) noexcept;

  bool allows(Token token);

  // Sets the logit of every token that is not allowed to minus infinity, including any past the vocabulary's end.
  // Throws if the vocabulary has no token with which to go on.
  void mask(std::span<float> logits);

  // Throws if the token is not allowed.
  void accept(Token token);

  // The same for bytes that no one token need spell. If they are not allowed, nothing changes.
  bool allows_text(std::string_view text);
  bool accept_text(std::string_view text);

  // Up to `most` tokens for the text that must come next, with a guess at any white space in it. All are allowed in
  // turn, but the same text may also be cut into other tokens.
  std::vector<Token> forced(int most);

  // Whether the reply may end here.
  bool complete() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace quern
