#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/char_set.h"

namespace quern::grammar {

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

  std::vector<State> states;
  int edge_count = 0;
};

Automaton any_text();
Automaton text_of_at_least(int length);
Automaton text_without(std::string_view marker);
Automaton text_other_than(std::span<const std::string> texts);
Automaton intersect(const Automaton& a, const Automaton& b);

}  // namespace quern::grammar
