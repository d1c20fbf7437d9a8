#pragma once

#include <optional>

#include "text/chat/dialect.h"
#include "text/chat/sample_turns.h"

namespace quern::chat {

// Reads the syntax of calls off sample turns. Its one head still has all that the turn has before it. Gives nothing if
// the template does not write calls, or writes them in none of the known shapes.
std::optional<CallSyntax> learn_calls(const SampleTurns& turns);

}  // namespace quern::chat
