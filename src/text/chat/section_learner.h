#pragma once

#include <string>
#include <string_view>

#include "text/chat/dialect.h"
#include "text/chat/sample_turns.h"

namespace quern::chat {

// Finds the markers around reasoning and content, by comparing the template's turns with and without them.
class SectionLearner {
 public:
  // `dialect` must outlive the learner, as must `turns`.
  SectionLearner(const SampleTurns& turns, Dialect& dialect) : turns_(turns), dialect_(dialect) {}

  // Returns false if the template does not write reasoning between two markers.
  bool learn_reasoning();

  // These need the dialect's markers for reasoning.
  void learn_content();
  // Takes the first head with all that the turn has before it, and leaves only the head.
  void learn_between_content_and_calls();

 private:
  std::string_view without_header(std::string_view turn) const;
  std::string_view without_reasoning(std::string_view turn) const;
  std::string reasoning_start_in(std::string_view before) const;
  void add_content_end(std::string_view marker);

  const SampleTurns& turns_;
  Dialect& dialect_;
};

}  // namespace quern::chat
