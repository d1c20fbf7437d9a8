#include "text/chat/sample_turns.h"

#include "text/chat/markers.h"

namespace quern::chat {

SampleTurns::SampleTurns(const Prober& prober, const Tokenizer& tokenizer) : prober_(prober), tokenizer_(tokenizer) {
  const std::string bare = prober.reply("u");
  const std::string answered = prober.reply("ua");
  const size_t ending = find_ending(bare);
  if (ending != std::string::npos && !answered.starts_with(trim_end(bare))) {
    const std::string_view rest = std::string_view(bare).substr(ending);
    if (const size_t tag = tag_length(rest); tag > 0) instructions_ = trim(rest.substr(tag));
  }
  after_answer_ = trim(between(reply("ua"), sample::kAnswer));
}

std::string SampleTurns::reply(std::string_view letters, const Probe& probe) const {
  const std::string text = prober_.reply(letters, probe);
  // A short one is a generation prompt that the template writes unasked.
  constexpr size_t kShortestInstructions = 100;
  return instructions_.size() < kShortestInstructions ? text : replaced(text, instructions_, "");
}

std::string SampleTurns::generation_prompt(const Probe& probe) const {
  Probe asking = probe;
  asking.generation_prompt = true;
  return reply("u", asking);
}

std::string_view SampleTurns::before_ending(std::string_view text) const {
  if (const size_t ending = find_ending(text); ending != std::string_view::npos) return text.substr(0, ending);
  // A template that was made for another vocabulary ends its turns with plain text.
  const std::string_view whole = trim_end(text);
  const bool is_foreign = find_ending(after_answer_) == std::string_view::npos && whole.ends_with(after_answer_);
  return is_foreign ? whole.substr(0, whole.size() - after_answer_.size()) : text;
}

size_t SampleTurns::find_ending(std::string_view text) const {
  for (const Token token : tokenizer_.encode(text, {.add_special = false})) {
    if (tokenizer_.ends_generation(token)) return text.find(tokenizer_.piece(token, true));
  }
  return std::string_view::npos;
}

}  // namespace quern::chat
