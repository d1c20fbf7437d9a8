#pragma once

#include "engine/sampler.h"
#include "text/chat/reply_guard.h"

namespace quern {

// Allows only what the guard does. If a grammar proves too ambiguous to follow, it throws a FieldError for `grammar`.
std::shared_ptr<LogitMask> make_grammar_mask(ReplyGuard guard);

}  // namespace quern
