#pragma once

#include "text/chat/dialect.h"
#include "text/tokenizer/tokenizer.h"

namespace quern::chat {

// Fills in the openers of the dialect's heads, and the tokens that can reach past them.
void find_openers(Dialect& dialect, const Tokenizer& tokenizer);

}  // namespace quern::chat
