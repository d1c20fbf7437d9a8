#pragma once

#include <optional>
#include <string>

#include "cli/conversation.h"
#include "cli/reply.h"

namespace quern::cli {

// Answers what the user writes: as turns of a conversation, or without one as texts to continue.
class Chat {
 public:
  // With `echo`, a text is printed before its continuation.
  Chat(Model& model, std::optional<Conversation> conversation, ReplyOptions reply, bool echo);

  // Fails if the message does not fit.
  Finish answer(const std::string& message) { return answer(message, prompt_for(message)); }

  // Reads messages and commands from stdin until it ends, or until one is answered if `single_turn`. With
  // `multiline`, a backslash ends a message, where otherwise it continues one.
  void interact(bool multiline, bool single_turn);

 private:
  std::vector<Token> prompt_for(const std::string& message);
  Finish answer(const std::string& message, std::vector<Token> prompt);
  bool try_answer(const std::string& message);
  void answer_again();

  Model& model_;
  std::optional<Conversation> conversation_;
  ReplyOptions reply_;
  bool echo_;
};

}  // namespace quern::cli
