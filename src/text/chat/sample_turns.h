#pragma once

#include <string>
#include <string_view>

#include "text/chat/prober.h"
#include "text/tokenizer/tokenizer.h"

namespace quern::chat {

// Cuts the assistant's turn out of what a template renders, which leaves what a model would have generated.
class SampleTurns {
 public:
  // Both must outlive it.
  SampleTurns(const Prober& prober, const Tokenizer& tokenizer);

  // As Prober::reply, less any instructions that the template adds after the last message.
  std::string reply(std::string_view letters, const Probe& probe = {}) const;

  // From the end of the question to where the model starts.
  std::string generation_prompt(const Probe& probe = {}) const;

  // The last part of a reply, up to the token that ends generation.
  std::string_view before_ending(std::string_view text) const;

  // Where the first token that ends generation is, or npos.
  size_t find_ending(std::string_view text) const;

 private:
  const Prober& prober_;
  const Tokenizer& tokenizer_;
  std::string instructions_;
  std::string after_answer_;
};

}  // namespace quern::chat
