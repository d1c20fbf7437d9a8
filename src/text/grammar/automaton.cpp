#include "text/grammar/automaton.h"

#include <algorithm>
#include <map>

#include "text/grammar/sorted_set.h"
#include "text/utf8.h"

namespace quern::grammar {
namespace {

constexpr int kMaxStates = 50'000;
constexpr int kMaxEdges = 250'000;
constexpr size_t kMaxEdgeVisits = 20'000'000;

std::u32string decode(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    codes += next.valid() ? next.code : U'\uFFFD';
    text.remove_prefix(next.length);
  }
  return codes;
}

void count_visits(size_t& visits, size_t more) {
  visits += more;
  if (visits > kMaxEdgeVisits) throw TooLarge(kMaxEdgeVisits, "steps to work out");
}

CharSet unused_chars(const Automaton::State& state) {
  std::vector<CharSet::Range> used;
  for (const auto& edge : state.edges) used.insert(used.end(), edge.chars.ranges().begin(), edge.chars.ranges().end());
  return ~CharSet(std::move(used));
}

bool accepts_any_ending(const Automaton& texts, int state) {
  static const CharSet all = CharSet::all();
  return texts.states[state].accepts && std::ranges::any_of(texts.states[state].edges, [&](const auto& edge) {
           return edge.target == state && edge.chars == all;
         });
}

// Groups all characters by the set of states to which they lead from any of `sources`.
std::map<std::vector<int>, std::vector<CharSet::Range>> moves_from(const Automaton& texts,
                                                                   const std::vector<int>& sources, size_t& visits) {
  std::vector<const Automaton::Edge*> edges;
  std::vector<char32_t> cuts = {0, kLastChar + 1};
  for (const int source : sources) {
    for (const auto& edge : texts.states[source].edges) {
      edges.push_back(&edge);
      for (const auto& [low, high] : edge.chars.ranges()) cuts.insert(cuts.end(), {low, high + 1});
    }
  }
  count_visits(visits, 4 * cuts.size());
  make_set(cuts);
  count_visits(visits, cuts.size() * (16 + edges.size()));

  std::map<std::vector<int>, std::vector<CharSet::Range>> moves;
  for (size_t i = 0; i + 1 < cuts.size(); ++i) {
    std::vector<int> targets;
    for (const Automaton::Edge* edge : edges) {
      if (edge->chars.contains(cuts[i])) targets.push_back(edge->target);
    }
    make_set(targets);
    moves[std::move(targets)].push_back({cuts[i], cuts[i + 1] - 1});
  }
  return moves;
}

}  // namespace

int Automaton::add_state(bool accepts) {
  if (states.size() == kMaxStates) throw TooLarge(kMaxStates, "states");
  states.push_back({.accepts = accepts});
  return std::ssize(states) - 1;
}

void Automaton::add_edge(int from, CharSet chars, int target) {
  // An edge of many ranges counts as several, so that the limit bounds memory.
  edge_count += 1 + std::ssize(chars.ranges()) / 16;
  if (edge_count > kMaxEdges) throw TooLarge(kMaxEdges, "transitions");
  states[from].edges.push_back({std::move(chars), target});
}

bool Automaton::matches(std::string_view text) const {
  std::vector<int> current = {0};
  size_t visits = 0;
  for (const char32_t code : decode(text)) {
    std::vector<int> next;
    for (const int state : current) {
      count_visits(visits, states[state].edges.size());
      for (const Edge& edge : states[state].edges) {
        if (edge.chars.contains(code)) next.push_back(edge.target);
      }
    }
    make_set(next);
    current = std::move(next);
  }
  return std::ranges::any_of(current, [this](int state) { return states[state].accepts; });
}

std::vector<int> Automaton::distances() const {
  std::vector<std::vector<int>> sources(states.size());
  std::vector<int> distance(states.size(), -1);
  std::vector<int> queue;
  for (int state = 0; state < std::ssize(states); ++state) {
    for (const Edge& edge : states[state].edges) sources[edge.target].push_back(state);
    if (!states[state].accepts) continue;
    distance[state] = 0;
    queue.push_back(state);
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const int source : sources[queue[i]]) {
      if (distance[source] >= 0) continue;
      distance[source] = distance[queue[i]] + 1;
      queue.push_back(source);
    }
  }
  return distance;
}

Automaton any_text() { return text_of_at_least(0); }

Automaton text_of_at_least(int length) {
  Automaton result;
  for (int count = 0; count <= length; ++count) {
    result.add_edge(result.add_state(count == length), CharSet::all(), std::min(count + 1, length));
  }
  return result;
}

// State n has just read the marker's first n characters.
Automaton text_without(std::string_view marker) {
  const std::u32string codes = decode(marker);
  std::u32string letters = codes;
  make_set(letters);

  Automaton result;
  for (size_t matched = 0; matched < codes.size(); ++matched) {
    const int state = result.add_state(true);
    CharSet rest = CharSet::all();
    for (const char32_t letter : letters) {
      std::u32string read = codes.substr(0, matched) + letter;
      while (!codes.starts_with(read)) read.erase(0, 1);
      if (read.empty()) continue;
      rest = rest & ~CharSet::one(letter);
      if (read != codes) result.add_edge(state, CharSet::one(letter), std::ssize(read));
    }
    result.add_edge(state, std::move(rest), 0);
  }
  return result;
}

Automaton text_other_than(std::span<const std::string> texts) {
  Automaton result;
  result.add_state(true);
  std::map<std::pair<int, char32_t>, int> children;
  for (const std::string& text : texts) {
    int state = 0;
    for (const char32_t code : decode(text)) {
      const auto [child, is_new] = children.try_emplace({state, code}, std::ssize(result.states));
      if (is_new) result.add_edge(state, CharSet::one(code), result.add_state(true));
      state = child->second;
    }
    result.states[state].accepts = false;
  }
  const int other = result.add_state(true);
  for (int state = 0; state <= other; ++state) result.add_edge(state, unused_chars(result.states[state]), other);
  return result;
}

Automaton intersect(const Automaton& a, const Automaton& b) {
  Automaton result;
  std::vector<std::pair<int, int>> pairs;
  std::map<std::pair<int, int>, int> numbers;
  const auto number_of = [&](int in_a, int in_b) {
    const auto [found, is_new] = numbers.try_emplace({in_a, in_b}, std::ssize(pairs));
    if (is_new) {
      pairs.emplace_back(in_a, in_b);
      result.add_state(a.states[in_a].accepts && b.states[in_b].accepts);
    }
    return found->second;
  };
  for (int state = number_of(0, 0); state < std::ssize(pairs); ++state) {
    const auto [in_a, in_b] = pairs[state];
    for (const auto& first : a.states[in_a].edges) {
      for (const auto& second : b.states[in_b].edges) {
        count_visits(result.work, first.chars.ranges().size() + second.chars.ranges().size());
        CharSet shared = first.chars & second.chars;
        if (!shared.empty()) result.add_edge(state, std::move(shared), number_of(first.target, second.target));
      }
    }
  }
  return result;
}

// The subset construction. A set that accepts whatever follows is left out, since nothing beyond it is in the result.
Automaton complement(const Automaton& texts) {
  std::vector<bool> settled(texts.states.size());
  for (size_t state = 0; state < settled.size(); ++state) settled[state] = accepts_any_ending(texts, state);

  Automaton result;
  std::vector<const std::vector<int>*> subsets;
  std::map<std::vector<int>, int> numbers;
  const auto number_of = [&](const std::vector<int>& subset) {
    const auto [found, is_new] = numbers.try_emplace(subset, std::ssize(subsets));
    if (is_new) {
      subsets.push_back(&found->first);
      result.add_state(std::ranges::none_of(subset, [&](int state) { return texts.states[state].accepts; }));
    }
    return found->second;
  };
  for (int state = number_of({0}); state < std::ssize(subsets); ++state) {
    for (auto& [targets, ranges] : moves_from(texts, *subsets[state], result.work)) {
      CharSet chars(std::move(ranges));
      if (chars.empty() || std::ranges::any_of(targets, [&](int target) -> bool { return settled[target]; })) continue;
      result.add_edge(state, std::move(chars), number_of(targets));
    }
  }
  return result;
}

}  // namespace quern::grammar
