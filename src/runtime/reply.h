// What a model has generated, before a front end gives it a shape.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/logprobs.h"
#include "text/chat/reply_parser.h"

namespace quern {

// A reply, or a part of one.
struct GenerationOutput {
  std::vector<ReplyDelta> parts;
  std::vector<Token> tokens;
  std::vector<TokenLogprobs> logprobs;  // if they were asked for

  // Joins it to the last part if both are text of one kind.
  void add(const ReplyDelta& part);
  std::string text(ReplyDelta::Kind kind = ReplyDelta::Kind::kContent) const;
  int calls() const;
};

enum class FinishReason { kEndOfText, kStopString, kLength, kContextFull, kCancelled };

struct ReplySummary {
  FinishReason finish_reason = FinishReason::kCancelled;  // until the reply has ended in another way
  std::string stop;                                       // for kStopString
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int reasoning_tokens = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;
  double prompt_seconds = 0;  // until the first token, with any wait in the queue
  double generation_seconds = 0;
};

struct GenerationEvent {
  int index = 0;  // of the reply: all choices of the first prompt, then those of the next
  GenerationOutput output;
  // With a reply's last event. A reply that is cancelled while it is paused or before it starts has none.
  std::optional<ReplySummary> summary;
  // These two come only on request.
  std::optional<ReplySummary> so_far;
  std::optional<int> done_tokens;  // of the prompt, with the cached ones, in an event that only reports progress
};

// The events of one reply, joined.
struct Reply : ReplySummary {
  GenerationOutput output;
  // As of the last event.
  std::optional<int> done_tokens;
  bool has_interim_times = false;

  void add(const GenerationEvent& event, bool keep_logprobs = true);
  int generated_tokens() const { return static_cast<int>(output.tokens.size()); }
  bool cut_off() const { return finish_reason == FinishReason::kLength || finish_reason == FinishReason::kContextFull; }
};

// `prefix` and 24 random letters and digits.
std::string make_id(std::string_view prefix);

}  // namespace quern
