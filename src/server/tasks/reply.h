// What the model has said, before any API gives it a shape.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "text/chat/reply_parser.h"

namespace quern::server {

struct Logprob {
  Token token = 0;
  float logprob = 0;
};

// The model's own odds at one position, before biases, grammars and sampling.
struct TokenLogprobs {
  Logprob chosen;
  std::vector<Logprob> top_k;  // in falling order

  static TokenLogprobs of(std::span<const float> logits, Token token, int top_logprobs);
};

// A reply, or a stretch of one.
struct GenerationOutput {
  std::vector<ReplyDelta> parts;
  std::vector<Token> tokens;
  std::vector<TokenLogprobs> logprobs;  // if they were asked for

  // Joins it to the last part if both are text of one kind.
  void add(const ReplyDelta& part);
  std::string text(ReplyDelta::Kind kind = ReplyDelta::Kind::kContent) const;
  int calls() const;
};

enum class FinishReason { kEndOfText, kStopString, kLength, kContextFull };

struct Reply {
  GenerationOutput output;  // of a streamed reply, without the odds
  FinishReason finish_reason = FinishReason::kEndOfText;
  std::string stop;  // for kStopString
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int reasoning_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;
  double prompt_seconds = 0;  // until the first token, with any wait in the queue
  double generation_seconds = 0;

  int generated_tokens() const { return static_cast<int>(output.tokens.size()); }
  bool cut_off() const { return finish_reason == FinishReason::kLength || finish_reason == FinishReason::kContextFull; }
};

// Gives replies the shape of one API. The request gets either `whole`, or the events of the other four in their order.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual nlohmann::ordered_json whole(std::span<const Reply> replies) = 0;

  virtual std::string open(std::span<const Reply> replies) = 0;
  // `reply` already includes `news`.
  virtual std::string progress(int index, const Reply& reply, const GenerationOutput& update) = 0;
  virtual std::string finish(int index, const Reply& reply) = 0;
  virtual std::string close(std::span<const Reply> replies) = 0;
};

// `prefix` and 24 random letters and digits.
std::string make_id(std::string_view prefix);

}  // namespace quern::server
