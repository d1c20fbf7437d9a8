#pragma once

#include "cli/chat/chat.h"

namespace quern::cli {

struct ReplOptions {
  bool multiline = false;  // a backslash ends a message, where otherwise it continues one
  bool single_turn = false;
};

// Reads messages and slash commands from stdin, a terminal or a script, until the user leaves. Returns the exit status.
int run_repl(Chat& chat, const ReplOptions& options, nlohmann::ordered_json pictures);

}  // namespace quern::cli
