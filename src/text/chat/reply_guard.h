#pragma once

#include <optional>
#include <span>
#include <vector>

#include "text/chat/reply_parser.h"
#include "text/grammar/grammar.h"

namespace quern {

struct ReasoningBudget {
  int tokens = 0;
  std::vector<Token> ending;        // what is written once they are spent
  std::vector<Token> final_ending;  // the same, if the model begins to reason again; it also opens the content
};

// What binds a chat's reply for a part of its length. PromptBuilder fills it in.
struct ReplyRules {
  std::optional<Grammar> calls;  // applies from where a call opens; its texts begin with an `opening_key`
  std::optional<ReasoningBudget> budget;

  bool empty() const { return !calls && !budget; }
};

// Says which tokens may come next in one reply. Without a grammar, that is any token until a call opens or the budget
// is spent. Its functions are as GrammarMatcher's.
class ReplyGuard {
 public:
  // `grammar` covers the whole reply, in place of `rules.calls`. `vocabulary` is needed for either of the two. It and
  // `tokenizer` must outlive the guard.
  ReplyGuard(const ReplyFormat& format, const std::optional<Grammar>& grammar, ReplyRules rules,
             const Tokenizer& tokenizer, const GrammarVocabulary* vocabulary);

  bool allows(Token token);
  void mask(std::span<float> logits);
  void accept(Token token);
  std::vector<Token> forced(int most);

 private:
  bool opens_badly(Token token);
  void plan_ending();

  const Tokenizer& tokenizer_;
  ReplyFormat format_;
  ReplyRules rules_;
  ReplyParser parser_;
  std::optional<GrammarMatcher> matcher_;
  bool binds_;  // until then, the matcher waits at its start

  int spent_ = 0;  // tokens of reasoning
  bool has_ended_reasoning_ = false;
  std::vector<Token> due_;  // the rest of an ending, last token first
};

}  // namespace quern
