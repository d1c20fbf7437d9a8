#pragma once

#include "text/chat/conversation.h"
#include "text/chat/message_shape.h"

namespace quern::chat {

// Where the options demand a call or bind the content, sets the prompt's `grammar`: free reasoning, then calls or
// content. Otherwise, if there are tools, sets its `rules.calls`. Adds to its `notes` what schemas leave unenforced.
void add_reply_grammar(ChatPrompt& prompt, const PromptOptions& options, IdForm ids, const Tokenizer& tokenizer,
                       bool may_open_reasoning);

}  // namespace quern::chat
