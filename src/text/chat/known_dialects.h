// What models write that their templates do not show.
#pragma once

#include <string_view>

#include "text/chat/dialect.h"
#include "text/tokenizer/tokenizer.h"

namespace quern::chat {

// For a template that writes no reasoning. `prompts` is some of what it does write. Returns whether that or the
// vocabulary knows the markers; if not, they are <think> and </think>.
bool guess_reasoning(Dialect& dialect, std::string_view prompts, const Tokenizer& tokenizer);

// For a template that writes no calls. `offer` is its prompt with tools.
CallSyntax guess_calls(std::string_view offer, const Tokenizer& tokenizer);

// <tool_call>{"name": "f", "arguments": {}}</tool_call>, which any model can be asked for.
CallSyntax commonest_calls();

// Adds the other ways in which the models of some families begin a call or their content.
void add_variants(Dialect& dialect);

}  // namespace quern::chat
