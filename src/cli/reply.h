#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/constraint.h"
#include "runtime/model.h"

namespace quern::cli {

struct ReplyOptions {
  int max_tokens = -1;
  SamplingOptions sampling;
  bool random_seed = true;  // each reply gets a new one
  std::vector<std::string> stops;
  std::optional<Constraint> constraint;
  bool show_control = false;
  bool show_speed = true;
};

struct Reply {
  std::string text;
  Finish finish = Finish::kStopped;  // kCancelled after Ctrl-C
};

// A message is a text of its own, so it loses the space that SentencePiece puts before a first word.
enum class ReplyKind { kMessage, kContinuation };

// Prints what follows `prompt` as it comes, and then a newline. Ctrl-C ends it early.
Reply stream_reply(Model& model, std::vector<Token> prompt, const ReplyOptions& options, ReplyKind kind);

}  // namespace quern::cli
