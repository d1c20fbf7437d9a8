#pragma once

#include <memory>
#include <string>
#include <vector>

#include "text/chat/chat_template.h"
#include "text/chat/dialect.h"
#include "text/chat/message_shape.h"
#include "text/chat/prober.h"
#include "text/tokenizer/tokenizer.h"

namespace quern::chat {

// What a template does with each kind of message. It is found by rendering, since templates change between releases
// and their source says little without being run.
struct TemplateTraits {
  TemplateTraits(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  // Those of a template that takes only plain turns, from the user first and then from each side in turn.
  TemplateTraits plainest() const;

  TemplateNeeds needs;
  MessageShape shape;
  bool shows_system = false;
  bool shows_later_system = false;
  bool needs_alternation = false;  // of user and assistant
  bool needs_user_first = false;
  bool shows_tools = false;  // in a way that tells the model how to call them
  bool shows_calls = false;
  bool shows_parallel_calls = false;
  bool shows_text_with_calls = true;  // if not, content beside a call is refused or hides the call
  bool shows_results = false;

  std::shared_ptr<const Dialect> dialect;
  bool reasons = false;              // whether the template or the vocabulary knows the markers of reasoning
  std::vector<std::string> efforts;  // the levels of reasoning that it takes without changing its markers

  std::vector<Token> turn_markers;  // tokens that come first between one message's text and the next's
};

// Sets the variables by which templates take a level of reasoning.
void set_effort(nlohmann::ordered_json& variables, std::string_view level);

}  // namespace quern::chat
