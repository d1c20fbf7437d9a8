#pragma once

#include <optional>

#include "text/chat/conversation.h"
#include "text/chat/template_traits.h"

namespace quern::chat {

// The grammar of a whole reply in `format`: free reasoning, then calls or content as the options demand. Nothing if
// they demand nothing.
std::optional<Grammar> reply_grammar(const ReplyFormat& format, const PromptOptions& options,
                                     const TemplateTraits& traits, const Tokenizer& tokenizer, bool may_open_reasoning);

}  // namespace quern::chat
