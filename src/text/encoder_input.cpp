#include "text/encoder_input.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace quern {
namespace {

constexpr EncodeOptions kPlain = {.add_special = false, .parse_special = false};

}  // namespace

void truncate(std::vector<Token>& tokens, int limit, const Tokenizer& tokenizer) {
  if (std::ssize(tokens) <= limit) return;
  if (tokenizer.adds_eos() && tokens.back() == tokenizer.eos()) tokens[limit - 1] = tokens.back();
  tokens.resize(limit);
  tokens.shrink_to_fit();
}

RerankQuery::RerankQuery(const gguf::Metadata& metadata, const Tokenizer& tokenizer, std::string_view query,
                         std::optional<int> limit)
    : tokenizer_(tokenizer),
      template_(metadata.text("tokenizer.chat_template.rerank").value_or("")),
      limit_(limit),
      query_(query),
      query_tokens_(tokenizer.encode(query, kPlain)) {
  if (template_.empty() && !(tokenizer.bos() && tokenizer.eos()))
    fail("this reranker has neither a template nor the tokens that go around a pair of texts");
  if (!limit || std::ssize(query_tokens_) <= *limit) return;
  query_tokens_.resize(*limit);
  query_ = tokenizer.decode(query_tokens_);
}

EncoderInput RerankQuery::with(std::string_view document) const {
  const bool has_template = !template_.empty();
  std::vector<Token> query = query_tokens_;
  std::vector<Token> tokens = tokenizer_.encode(document, kPlain);
  EncoderInput pair = has_template ? in_template(query_, document) : between_separators(query, tokens);
  // In a template, a text that has been cut may join its neighbours differently, and so need another turn.
  while (limit_ && std::ssize(pair.tokens) > *limit_ && !(query.empty() && tokens.empty())) {
    for (int64_t excess = std::ssize(pair.tokens) - *limit_; excess > 0 && !(query.empty() && tokens.empty()); --excess)
      (query.size() >= tokens.size() ? query : tokens).pop_back();
    pair = has_template ? in_template(tokenizer_.decode(query), tokenizer_.decode(tokens))
                        : between_separators(query, tokens);
  }
  return pair;
}

EncoderInput RerankQuery::in_template(std::string_view query, std::string_view document) const {
  MarkedText prompt;
  for (std::string_view rest = template_; !rest.empty();) {
    const bool is_query = take_prefix(rest, "{query}");
    if (is_query || take_prefix(rest, "{document}")) {
      const size_t begin = prompt.text.size();
      prompt.text += is_query ? query : document;
      if (prompt.text.size() > begin) prompt.literal.push_back({begin, prompt.text.size()});
    } else {
      prompt.text += rest[0];
      rest.remove_prefix(1);
    }
  }
  return {tokenizer_.encode(prompt, {.add_special = false})};
}

// BERT has [CLS] query [SEP] document [SEP]. RoBERTa doubles the first separator, and gives all tokens one type.
EncoderInput RerankQuery::between_separators(std::span<const Token> query, std::span<const Token> document) const {
  const bool is_roberta = tokenizer_.piece(*tokenizer_.bos(), true) == "<s>";
  EncoderInput pair = {{*tokenizer_.bos()}};
  std::vector<Token>& tokens = pair.tokens;
  tokens.insert(tokens.end(), query.begin(), query.end());
  tokens.insert(tokens.end(), is_roberta ? 2 : 1, *tokenizer_.eos());
  if (!is_roberta) pair.second_text = static_cast<int>(tokens.size());
  tokens.insert(tokens.end(), document.begin(), document.end());
  tokens.push_back(*tokenizer_.eos());
  return pair;
}

}  // namespace quern
