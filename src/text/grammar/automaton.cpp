#include "text/grammar/automaton.h"

#include <algorithm>
#include <map>

#include "base/error.h"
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
  if (visits > kMaxEdgeVisits) fail("it takes more than {} steps to work out", kMaxEdgeVisits);
}

CharSet unused_chars(const Automaton::State& state) {
  std::vector<CharSet::Range> used;
  for (const auto& edge : state.edges) used.insert(used.end(), edge.chars.ranges().begin(), edge.chars.ranges().end());
  return ~CharSet(std::move(used));
}

}  // namespace

int Automaton::add_state(bool accepts) {
  if (states.size() == kMaxStates) fail("it needs more than {} states", kMaxStates);
  states.push_back({.accepts = accepts});
  return std::ssize(states) - 1;
}

void Automaton::add_edge(int from, CharSet chars, int target) {
  // An edge of many ranges counts as several, so that the limit bounds memory.
  edge_count += 1 + std::ssize(chars.ranges()) / 16;
  if (edge_count > kMaxEdges) fail("it needs more than {} transitions", kMaxEdges);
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
    std::ranges::sort(next);
    current.assign(next.begin(), std::unique(next.begin(), next.end()));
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
  std::ranges::sort(letters);
  letters.erase(std::unique(letters.begin(), letters.end()), letters.end());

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
  size_t visits = 0;
  for (int state = number_of(0, 0); state < std::ssize(pairs); ++state) {
    const auto [in_a, in_b] = pairs[state];
    for (const auto& first : a.states[in_a].edges) {
      for (const auto& second : b.states[in_b].edges) {
        count_visits(visits, first.chars.ranges().size() + second.chars.ranges().size());
        CharSet shared = first.chars & second.chars;
        if (!shared.empty()) result.add_edge(state, std::move(shared), number_of(first.target, second.target));
      }
    }
  }
  return result;
}

}  // namespace quern::grammar
