#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "runtime/model.h"
#include "text/chat/chat_template.h"

namespace quern::cli {

struct ConversationOptions {
  std::optional<std::string> system;
  nlohmann::ordered_json variables = nlohmann::ordered_json::object();  // for the template
  bool forget_oldest = false;  // make room by dropping whole turns, where otherwise a message is refused
};

// The messages of one chat. Each turn renders all of them anew, and the engine skips the part that it has seen.
class Conversation {
 public:
  Conversation(const Model& model, ChatTemplate chat_template, ConversationOptions options);

  // The prompt that asks for an answer to `message`. Fails if it does not fit or the template refuses it.
  std::vector<Token> prompt_for(const std::string& message);
  void record(const std::string& message, const std::string& answer);

  // Removes the last turn and returns the user's message in it.
  std::optional<std::string> take_back();
  void clear() { turns_.clear(); }

 private:
  struct Turn {
    std::string message;
    std::string answer;
  };

  std::vector<Token> encode(size_t first_turn, const std::string& message) const;

  const Model& model_;
  ChatTemplate template_;
  ConversationOptions options_;
  std::vector<Turn> turns_;
};

}  // namespace quern::cli
