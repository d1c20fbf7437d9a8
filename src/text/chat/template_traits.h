#pragma once

#include <string>
#include <vector>

#include "text/chat/chat_template.h"
#include "text/chat/reply_parser.h"
#include "text/tokenizer/tokenizer.h"

namespace quern::chat {

enum class MistralForm : uint8_t { kArray, kArguments, kIdAndArguments };

// What a template does with each kind of message. It is found by rendering, since templates change between releases
// and their source says little without being run.
struct TemplateTraits {
  TemplateTraits(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

  bool shows_system = false;
  bool shows_later_system = false;
  bool needs_alternation = false;  // of user and assistant
  bool shows_tools = false;        // in a way that tells the model how to call them
  bool shows_calls = false;
  bool shows_parallel_calls = false;
  bool shows_results = false;

  CallSyntax calls = CallSyntax::kNone;
  MistralForm mistral_form = MistralForm::kArray;

  std::string reasoning_start;
  std::string reasoning_end;
  bool reasons = false;  // whether the template or the vocabulary knows those markers

  std::vector<Token> turn_markers;  // tokens that come first between one message's text and the next's
};

}  // namespace quern::chat
