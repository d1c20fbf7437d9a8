#pragma once

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "program/backend.h"

namespace quern {

// Where guesses at the next tokens come from. A step checks them beside the token that it had to run anyway, and keeps
// those that the request would have chosen itself, so no option here can change a result. With any source, the tokens
// that a request's mask forces are drafted too.
struct SpeculationOptions {
  bool lookup = false;  // guess that the text goes on as it did after the same tokens before
  // A smaller model with the same tokens, and a back end for it alone. Both must outlive the engine. Without one, the
  // program's MTP head or drafter is used, if it was built with one.
  const Program* draft_program = nullptr;
  Backend* draft_backend = nullptr;
  int max_draft = 16;    // tokens in one draft; 0 turns speculation off
  int min_draft = 0;     // a shorter draft is not made
  bool adaptive = true;  // if false, drafts are as long as they can be, whether or not that pays
  // A drafter that fails is not used again. If this is set it is told why; otherwise Engine::step throws the error.
  std::function<void(const Error&)> on_drafter_error;

  // The most drafted tokens in one step. Long drafts stop paying once a few sequences share the weights.
  int step_tokens(const Program& program, int sequences) const {
    return lookup || draft_program != nullptr || program.can_draft() ? max_draft * std::min(sequences, 4) : 0;
  }
};

}  // namespace quern
