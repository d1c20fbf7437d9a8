#include "text/grammar/builder.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace quern::grammar {
namespace {

constexpr size_t kMaxSize = 4'000'000;
constexpr size_t kTermSize = 4;  // a term takes the memory of several nodes

using Kind = Node::Kind;

// Whether a text may stop anywhere and can always go on, so that counting is all that a least length needs.
bool is_endless(const Automaton& texts) {
  return std::ranges::all_of(texts.states, [](const auto& state) { return state.accepts && !state.edges.empty(); });
}

}  // namespace

void Builder::spend(size_t steps) {
  size_ += steps;
  if (size_ > kMaxSize) fail("the grammar is larger than the limit of {} parts", kMaxSize);
}

Expr Builder::add(Term term) {
  spend(kTermSize + term.parts.size() + term.bytes.size());
  terms_.push_back(std::move(term));
  return static_cast<Expr>(terms_.size() - 1);
}

Expr Builder::single(Kind kind, int argument) {
  return add({.kind = Term::Kind::kNode, .node = {.kind = kind, .argument = argument}});
}

Expr Builder::text(std::string_view bytes) {
  Term term = {.kind = Term::Kind::kBytes};
  for (const uint8_t byte : bytes) term.bytes.push_back({byte, byte});
  return add(std::move(term));
}

Expr Builder::chars(const CharSet& set) {
  std::vector<Expr> options;
  for (auto& bytes : utf8_sequences(set))
    options.push_back(add({.kind = Term::Kind::kBytes, .bytes = std::move(bytes)}));
  return choice(std::move(options));
}

Expr Builder::token(TokenTest test) {
  network_.tokens.push_back(std::move(test));
  return single(Kind::kToken, std::ssize(network_.tokens) - 1);
}

Expr Builder::sequence(std::vector<Expr> parts) {
  return parts.size() == 1 ? parts[0] : add({.kind = Term::Kind::kSequence, .parts = std::move(parts)});
}

Expr Builder::choice(std::vector<Expr> options) {
  return options.size() == 1 ? options[0] : add({.kind = Term::Kind::kChoice, .parts = std::move(options)});
}

// Without an upper bound the counter stops at the lower one, so that the matcher's states recur.
Expr Builder::count_step(Bounds bounds, int still_needed) {
  if (bounds.max != kUnbounded) return single(Kind::kCount, bounds.max - still_needed);
  return single(Kind::kCountUpTo, bounds.min);
}

Expr Builder::repeat(Expr part, Bounds times) {
  if (times.min > times.max) return nothing();
  if (times.max == 0) return empty();
  if (times.max == 1) return times.min == 0 ? optional(part) : part;

  // The first round is compulsory, so that whether a path exists never depends on a counter.
  const auto once_or_more = [this](Expr round) { return add({.kind = Term::Kind::kLoop, .parts = {round}}); };
  const Expr rounds =
      times.min <= 1 && times.max == kUnbounded
          ? once_or_more(part)
          : rule(sequence({once_or_more(sequence({count_step(times, 0), part})), single(Kind::kAtLeast, times.min)}));
  return times.min == 0 ? optional(rounds) : rounds;
}

// An item's bit is tested before its separator, so that no separator is taken unless an item can follow.
Expr Builder::any_order(const std::vector<Item>& items, Expr other, Expr separator) {
  std::vector<Expr> parts;
  std::vector<Expr> first = {other};
  std::vector<Expr> later = {sequence({separator, other})};
  int32_t required = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    const Expr once = single(Kind::kMark, 1 << i);
    first.push_back(sequence({once, items[i].rule}));
    later.push_back(sequence({once, separator, items[i].rule}));
    if (!items[i].required) continue;
    required |= 1 << i;
    parts.push_back(single(Kind::kNeeds, term(items[i].rule).node.argument));
  }
  parts.insert(parts.end(),
               {choice(std::move(first)), repeat(choice(std::move(later))), single(Kind::kMarked, required)});
  return rule(sequence(std::move(parts)));
}

Expr Builder::automaton(const Automaton& texts, Bounds length, const Spelling& spell) {
  if (length.min > length.max) return nothing();
  if (length.min > 0 && !is_endless(texts)) {
    return automaton(intersect(texts, text_of_at_least(length.min)), {.max = length.max}, spell);
  }
  const std::vector<int> distances = texts.distances();
  if (distances[0] < 0 || distances[0] > length.max) return nothing();

  const bool counted = length.min > 0 || length.max != kUnbounded;
  const Expr leave = length.min > 0 ? single(Kind::kAtLeast, length.min) : empty();
  std::map<CharSet, Expr> spelled;
  Graph states(texts.states.size() + 1);
  for (size_t state = 0; state < texts.states.size(); ++state) {
    auto& ways = states[state + 1];
    for (const auto& [set, target] : texts.states[state].edges) {
      if (distances[target] < 0) continue;
      const auto [found, is_new] = spelled.try_emplace(set);
      if (is_new) found->second = spell(set);
      // A character is taken only if the shortest way to finish still fits after it.
      const Expr step = counted ? sequence({count_step(length, distances[target]), found->second}) : found->second;
      ways.emplace_back(step, target + 1);
    }
    if (texts.states[state].accepts) ways.emplace_back(leave, -1);
  }
  // The start has a state of its own, which a text that needs a character cannot leave.
  states[0] = states[1];
  if (length.min > 0) states[0].pop_back();
  return rule(add({.kind = Term::Kind::kGraph, .graph = std::move(states)}));
}

Expr Builder::automaton(const Automaton& texts) {
  return automaton(texts, {}, [this](const CharSet& set) { return chars(set); });
}

Expr Builder::declare(std::string name) {
  network_.rules.push_back({.name = std::move(name)});
  return single(Kind::kCall, std::ssize(network_.rules) - 1);
}

void Builder::define(Expr rule, Expr body) { network_.rules[term(rule).node.argument].start = emit(body, kReturnNode); }

Expr Builder::rule(Expr body, std::string name) {
  const Expr result = declare(std::move(name));
  define(result, body);
  return result;
}

Expr Builder::include(const Grammar& other) {
  const Network& source = other.network();
  const int32_t node_shift = std::ssize(network_.nodes) - kSharedNodes;
  const int32_t rule_shift = std::ssize(network_.rules);
  const int32_t token_shift = std::ssize(network_.tokens);
  const auto moved = [&](int32_t id) { return id < kSharedNodes ? id : id + node_shift; };
  for (size_t id = kSharedNodes; id < source.nodes.size(); ++id) {
    Node node = source.nodes[id];
    node.next = moved(node.next);
    if (node.kind == Kind::kSplit) node.argument = moved(node.argument);
    if (node.names_rule()) node.argument += rule_shift;
    if (node.kind == Kind::kToken) node.argument += token_shift;
    add_node(node);
  }
  for (const Rule& rule : source.rules) network_.rules.push_back({.name = rule.name, .start = moved(rule.start)});
  network_.tokens.insert(network_.tokens.end(), source.tokens.begin(), source.tokens.end());
  return single(Kind::kCall, source.root + rule_shift);
}

Builder::Mark Builder::mark() const {
  return {terms_.size(), network_.nodes.size(), network_.rules.size(), network_.tokens.size(), size_};
}

void Builder::rewind(const Mark& mark) {
  terms_.resize(mark.terms);
  network_.nodes.resize(mark.nodes);
  network_.rules.resize(mark.rules);
  network_.tokens.resize(mark.tokens);
  schema_steps_ += size_ - mark.size;
  size_ = mark.size;
}

std::function<bool(Expr)> Builder::liveness(const Mark& since) const {
  return [this, alive = can_return(network_, true, since.nodes)](Expr rule) -> bool {
    return alive[network_.rules[term(rule).node.argument].start];
  };
}

bool Builder::nearly_full() const { return size_ > kMaxSize / 4 * 3; }

Grammar Builder::finish(Expr root) && {
  network_.root = term(root).node.argument;
  prepare(network_);
  return Grammar(std::make_shared<const Network>(std::move(network_)));
}

int32_t Builder::add_node(Node node) {
  spend(1);
  network_.nodes.push_back(node);
  return std::ssize(network_.nodes) - 1;
}

int32_t Builder::either(int32_t first, int32_t second) {
  return first == kFailNode ? second : add_node({.kind = Kind::kSplit, .next = first, .argument = second});
}

int32_t Builder::emit(Expr expr, int32_t next) {
  const Term& own = term(expr);
  spend(1);
  switch (own.kind) {
    case Term::Kind::kBytes:
      for (size_t i = own.bytes.size(); i-- > 0;) {
        next = add_node({.kind = Kind::kByte, .low = own.bytes[i].low, .high = own.bytes[i].high, .next = next});
      }
      return next;
    case Term::Kind::kNode: return add_node({.kind = own.node.kind, .next = next, .argument = own.node.argument});
    case Term::Kind::kSequence:
      for (size_t i = own.parts.size(); i-- > 0;) next = emit(own.parts[i], next);
      return next;
    case Term::Kind::kChoice: {
      int32_t first = kFailNode;
      for (const Expr option : own.parts) first = either(first, emit(option, next));
      return first;
    }
    case Term::Kind::kLoop: {
      const int32_t again = add_node({.kind = Kind::kSplit, .next = next});
      const int32_t round = emit(own.parts[0], again);
      network_.nodes[again].argument = round;
      return round;
    }
    case Term::Kind::kGraph: return emit_graph(own.graph, next);
  }
  return kFailNode;
}

int32_t Builder::emit_graph(const Graph& states, int32_t next) {
  const int32_t first = std::ssize(network_.nodes);
  for (size_t state = 0; state < states.size(); ++state) add_node({.kind = Kind::kSplit});
  for (size_t state = 0; state < states.size(); ++state) {
    int32_t ways = kFailNode;
    for (const auto& [step, target] : states[state])
      ways = either(ways, emit(step, target < 0 ? next : first + target));
    network_.nodes[first + state].next = ways;
  }
  return first;
}

}  // namespace quern::grammar
