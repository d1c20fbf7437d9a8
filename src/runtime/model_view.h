#pragma once

#include "engine/engine.h"
#include "gguf/metadata.h"
#include "text/tokenizer/tokenizer.h"

namespace quern {

class Vision;

// The parts of a loaded model that serve requests.
struct ModelView {
  const gguf::Metadata& metadata;
  const Program& program;
  const Tokenizer& tokenizer;
  Engine& engine;
  Backend* pooler_head = nullptr;  // loaded with Pooler::head, if the program has one
  Vision* vision = nullptr;        // if it takes pictures

  // Only tokens that both the tokenizer and the weights have.
  int vocabulary() const { return std::min(tokenizer.size(), program.vocabulary()); }
};

}  // namespace quern
