#pragma once

#include <string_view>
#include <vector>

#include "text/chat/reply_parser.h"

namespace quern::chat {

// The calls in a text that CallScanner found complete; none if it is malformed. A call that had no start marker might
// be ordinary content, so it must name an offered tool and have arguments.
std::vector<ToolCall> read_calls(std::string_view text, const ReplyFormat& format, bool marked);

}  // namespace quern::chat
