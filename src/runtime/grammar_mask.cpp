#include "runtime/grammar_mask.h"

#include "base/json_field.h"

namespace quern {
namespace {

class GrammarMask final : public LogitMask {
 public:
  explicit GrammarMask(ReplyGuard guard) : guard_(std::move(guard)) {}

  bool allows(Token token) override {
    return with_field("grammar", [&] { return guard_.allows(token); });
  }
  void apply(std::span<float> logits) override {
    with_field("grammar", [&] { guard_.mask(logits); });
  }
  void accept(Token token) override {
    with_field("grammar", [&] { guard_.accept(token); });
  }
  std::vector<Token> forced(int most) override { return guard_.forced(most); }

 private:
  ReplyGuard guard_;
};

}  // namespace

std::shared_ptr<LogitMask> make_grammar_mask(ReplyGuard guard) {
  return std::make_shared<GrammarMask>(std::move(guard));
}

}  // namespace quern
