#include "text/chat/reply_guard.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "text/chat/dialect.h"
#include "text/tokenizer/tokenizer.h"

namespace quern {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();
constexpr int kGraceTokens = 8;  // beyond the budget, to finish a character or a marker

}  // namespace

ReplyGuard::ReplyGuard(const ReplyFormat& format, const std::optional<Grammar>& grammar, ReplyRules rules,
                       const Tokenizer& tokenizer, const GrammarVocabulary* vocabulary)
    : tokenizer_(tokenizer), format_(format), rules_(std::move(rules)), parser_(format), binds_(grammar.has_value()) {
  if (grammar || rules_.calls) matcher_.emplace(grammar ? *grammar : *rules_.calls, *vocabulary);
  plan_ending();
}

bool ReplyGuard::allows(Token token) {
  if (!due_.empty()) return token == due_.back();
  return binds_ ? matcher_->allows(token) : !opens_badly(token);
}

void ReplyGuard::mask(std::span<float> logits) {
  if (!due_.empty()) {
    for (Token token = 0; token < std::ssize(logits); ++token) {
      if (token != due_.back()) logits[token] = kBanned;
    }
  } else if (binds_) {
    matcher_->mask(logits);
  } else if (matcher_) {
    const chat::CallSyntax& calls = format_.dialect->calls;
    for (const Token token : parser_.holds_text() ? calls.finishing_tokens : calls.opening_tokens) {
      if (token < std::ssize(logits) && opens_badly(token)) logits[token] = kBanned;
    }
  }
}

void ReplyGuard::accept(Token token) {
  if (!due_.empty()) due_.pop_back();
  if (binds_) matcher_->accept(token);
  if (binds_ && !rules_.budget) return;
  if (parser_.in_reasoning()) ++spent_;
  parser_.push(tokenizer_, token);
  if (matcher_ && !binds_ && parser_.opening()) {
    binds_ = matcher_->accept_text(*parser_.opening());
    // Only a token that `mask` cannot foresee gets here without binding. What it opened is then left to the parser.
    if (binds_) rules_.budget.reset();
  }
  plan_ending();
}

std::vector<Token> ReplyGuard::forced(int most) {
  if (!due_.empty()) return {due_.rbegin(), due_.rbegin() + std::clamp<int>(most, 0, std::ssize(due_))};
  return binds_ ? matcher_->forced(most) : std::vector<Token>();
}

// One token may finish an opener and go on with something that no call starts with.
bool ReplyGuard::opens_badly(Token token) {
  if (!matcher_) return false;
  const std::optional<std::string> opening = parser_.opening_after(tokenizer_.piece(token));
  return opening && !matcher_->allows_text(*opening);
}

void ReplyGuard::plan_ending() {
  if (!rules_.budget) return due_.clear();
  const ReasoningBudget& budget = *rules_.budget;
  const int excess = spent_ - budget.tokens;
  const bool begins = due_.empty() && parser_.in_reasoning() && excess >= (parser_.holds_text() ? kGraceTokens : 0);
  if (begins) {
    const std::vector<Token>& ending = has_ended_reasoning_ ? budget.final_ending : budget.ending;
    due_.assign(ending.rbegin(), ending.rend());
  }
  // A grammar may first need the rest of a character.
  if (!due_.empty() && binds_ && !matcher_->allows(due_.back())) due_.clear();
  has_ended_reasoning_ = has_ended_reasoning_ || !due_.empty();
}

}  // namespace quern
