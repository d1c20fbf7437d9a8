#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "text/grammar/char_set.h"

namespace quern::grammar {

// Making an automaton ran into a limit, and so took a lot of work.
class TooLarge : public Error {
 public:
  TooLarge(size_t limit, std::string_view unit) : Error(fmt::format("it needs more than {} {}", limit, unit)) {}
};

// A finite automaton over characters, which starts in state 0 and need not be deterministic. Unlike grammars, these can
// be intersected, so several keywords can constrain one string or number.
struct Automaton {
  struct Edge {
    CharSet chars;
    int target;
  };
  struct State {
    std::vector<Edge> edges;
    bool accepts = false;
  };

  // Both fail past a fixed size.
  int add_state(bool accepts = false);
  void add_edge(int from, CharSet chars, int target);

  bool matches(std::string_view text) const;

  // For each state, the fewest characters that lead to acceptance, or -1.
  std::vector<int> distances() const;

  bool empty() const { return distances()[0] < 0; }

  std::vector<State> states;
  int edge_count = 0;
  size_t work = 0;  // the steps that making it took
};

Automaton any_text();
Automaton text_of_at_least(int length);
Automaton text_without(std::string_view marker);
Automaton text_other_than(std::span<const std::string> texts);
Automaton intersect(const Automaton& a, const Automaton& b);
Automaton complement(const Automaton& texts);

}  // namespace quern::grammar
