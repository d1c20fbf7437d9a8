// Refuses a huge text before it is tokenized, which takes some 60 bytes of memory for each byte of its longest word.
#pragma once

#include "server/routes/context.h"

namespace quern::server {

// Whether a text's tokens are for the model to read, and so must fit the context, or only to be listed or counted.
enum class TextUse { kPrompt, kTokensOnly };

void check_text(const ServerContext& server, const std::string& path, std::string_view text, TextUse use);

}  // namespace quern::server
