#include "runtime/grammar_mask.h"

#include "base/json_field.h"

namespace quern {
namespace {

class GrammarMask final : public LogitMask {
 public:
  GrammarMask(const Grammar& grammar, const GrammarVocabulary& vocabulary) : matcher_(grammar, vocabulary) {}

  bool allows(Token token) override {
    return with_field("grammar", [&] { return matcher_.allows(token); });
  }
  void apply(std::span<float> logits) override {
    with_field("grammar", [&] { matcher_.mask(logits); });
  }
  void accept(Token token) override {
    with_field("grammar", [&] { matcher_.accept(token); });
  }
  std::vector<Token> forced(int most) override { return matcher_.forced(most); }

 private:
  GrammarMatcher matcher_;
};

}  // namespace

std::shared_ptr<LogitMask> make_grammar_mask(const Grammar& grammar, const GrammarVocabulary& vocabulary) {
  return with_field("grammar", [&] { return std::make_shared<GrammarMask>(grammar, vocabulary); });
}

}  // namespace quern
