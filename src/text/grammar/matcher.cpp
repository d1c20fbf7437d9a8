#include <algorithm>
#include <bit>
#include <limits>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "text/grammar/forced_text.h"
#include "text/grammar/grammar.h"
#include "text/grammar/states.h"
#include "text/grammar/token_index.h"
#include "text/tokenizer/tokenizer.h"

namespace quern {
namespace {

using grammar::States;
using grammar::TokenSet;

constexpr size_t kMaxCachedSets = 128;
constexpr float kBanned = -std::numeric_limits<float>::infinity();

std::vector<Token> find_tokens(const grammar::Network& network, const Tokenizer& tokenizer) {
  std::vector<Token> tokens;
  for (const grammar::TokenTest& test : network.tokens) {
    const std::optional<Token> token = test.id >= 0 ? test.id : tokenizer.find(test.text);
    if (!token) fail("the grammar names the token {}, which is not in the vocabulary", test.text);
    if (*token >= tokenizer.size()) fail("the grammar names token {}, but there are only {}", *token, tokenizer.size());
    tokens.push_back(*token);
  }
  return tokens;
}

// Returns whether any token is left.
bool ban_others(const TokenSet& allowed, std::span<float> logits) {
  bool any = false;
  for (size_t first = 0; first < logits.size(); first += 64) {
    const std::span<float> group = logits.subspan(first, std::min<size_t>(64, logits.size() - first));
    const uint64_t present = ~uint64_t{0} >> (64 - group.size());
    const uint64_t kept = first / 64 < allowed.size() ? allowed[first / 64] & present : 0;
    any |= kept != 0;
    if (kept == 0) {
      std::ranges::fill(group, kBanned);
      continue;
    }
    for (uint64_t banned = present & ~kept; banned != 0; banned &= banned - 1)
      group[std::countr_zero(banned)] = kBanned;
  }
  return any;
}

}  // namespace

GrammarVocabulary::GrammarVocabulary(const Tokenizer& tokenizer)
    : index_(std::make_shared<const grammar::TokenIndex>(tokenizer)) {}

struct GrammarMatcher::Parts {
  Parts(Grammar source, GrammarVocabulary shared)
      : grammar(std::move(source)),
        vocabulary(std::move(shared)),
        tokenizer(vocabulary.index().tokenizer()),
        states(grammar.network(), find_tokens(grammar.network(), tokenizer)),
        state(states.start()),
        forced(tokenizer) {}

  States::Id after(Token token) {
    if (token < 0 || token >= tokenizer.size()) return States::kDead;
    const States::Id by_name = states.after_token(state, token);
    if (tokenizer.ends_generation(token)) {
      if (states.complete(state)) return state;
      return states.complete(by_name) ? by_name : States::kDead;
    }
    const std::string_view piece = tokenizer.piece(token);
    return states.merge(by_name, piece.empty() ? States::kDead : after_text(piece));
  }

  States::Id after_text(std::string_view text) {
    States::Id next = state;
    for (const char byte : text) next = states.after_byte(next, byte);
    return next;
  }

  TokenSet find_allowed() {
    const grammar::TokenIndex& index = vocabulary.index();
    TokenSet allowed = index.matching(states, state, last_search);
    const States::NamedTokens named = states.named_tokens(state);
    for (Token token = 0; named.negated && token < tokenizer.size(); ++token) grammar::set_token(allowed, token, true);
    for (const std::span<const Token> tokens : {std::span(named.tokens), index.endings()}) {
      for (const Token token : tokens) grammar::set_token(allowed, token, after(token) != States::kDead);
    }
    return allowed;
  }

  const TokenSet& allowed() {
    if (const auto known = cache.find(state); known != cache.end()) return known->second;
    if (cache.size() == kMaxCachedSets) cache.clear();
    return cache.emplace(state, find_allowed()).first->second;
  }

  // Comes before each piece of work.
  void compact_if_full() {
    if (states.crowded()) {
      cache.clear();
      last_search = {};
      // The old number means nothing if this throws.
      state = states.keep_only(std::exchange(state, States::kDead));
    }
    states.renew_allowance();
  }

  Grammar grammar;
  GrammarVocabulary vocabulary;
  const Tokenizer& tokenizer;
  States states;
  States::Id state;
  grammar::ForcedText forced;
  std::unordered_map<States::Id, TokenSet> cache;
  grammar::TokenIndex::LastSearch last_search;
};

GrammarMatcher::GrammarMatcher(const Grammar& grammar, const GrammarVocabulary& vocabulary)
    : parts_(std::make_unique<Parts>(grammar, vocabulary)) {}
GrammarMatcher::~GrammarMatcher() = default;
GrammarMatcher::GrammarMatcher(GrammarMatcher&&) noexcept = default;
GrammarMatcher& GrammarMatcher::operator=(GrammarMatcher&&) noexcept = default;

bool GrammarMatcher::allows(Token token) {
  parts_->compact_if_full();
  return parts_->after(token) != States::kDead;
}

void GrammarMatcher::mask(std::span<float> logits) {
  parts_->compact_if_full();
  if (!ban_others(parts_->allowed(), logits)) fail("the vocabulary has no token with which the grammar can go on");
}

void GrammarMatcher::accept(Token token) {
  parts_->compact_if_full();
  const States::Id next = parts_->after(token);
  if (next == States::kDead) fail("the grammar does not allow token {} here", token);
  parts_->forced.follow(parts_->states, parts_->state, token);
  parts_->state = next;
}

bool GrammarMatcher::allows_text(std::string_view text) {
  parts_->compact_if_full();
  return parts_->after_text(text) != States::kDead;
}

bool GrammarMatcher::accept_text(std::string_view text) {
  if (!allows_text(text)) return false;
  parts_->state = parts_->after_text(text);
  return true;
}

std::vector<Token> GrammarMatcher::forced(int most) {
  parts_->states.renew_allowance();
  try {
    return parts_->forced.tokens(parts_->states, parts_->state, most);
  } catch (const Error&) {
    return {};  // looking ahead must not end a reply that would have gone on
  }
}

bool GrammarMatcher::complete() const { return parts_->states.complete(parts_->state); }

}  // namespace quern
