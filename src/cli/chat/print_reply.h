#pragma once

#include "runtime/runtime.h"

namespace quern::cli {

struct DisplayOptions {
  bool color = false;  // reasoning is dimmed, where otherwise it is labelled
  bool speed = true;
  bool prompt = true;  // plain text is printed before its continuation
};

// Generates one reply and prints it as it comes: the answer and each tool call on stdout, and reasoning on stderr.
// `echo` comes first. Ctrl-C cancels the reply.
Reply print_reply(Runtime& runtime, const ModelView& model, GenerationRequest request, const DisplayOptions& display,
                  std::string_view echo = "");

}  // namespace quern::cli
