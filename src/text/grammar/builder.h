#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/grammar/char_set.h"
#include "text/grammar/grammar.h"
#include "text/grammar/network.h"

namespace quern::grammar {

// A part of a grammar, within one Builder.
enum class Expr : int32_t {};

inline constexpr int kUnbounded = std::numeric_limits<int32_t>::max();

struct Bounds {
  int min = 0;
  int max = kUnbounded;

  bool contains(size_t count) const { return std::cmp_greater_equal(count, min) && std::cmp_less_equal(count, max); }
  Bounds operator&(Bounds other) const { return {std::max(min, other.min), std::min(max, other.max)}; }
  auto operator<=>(const Bounds&) const = default;
};

// Assembles a grammar from expressions. An expression is copied to wherever it is used, and a rule is not.
class Builder {
 public:
  Expr text(std::string_view bytes);
  Expr chars(const CharSet& set);
  Expr token(TokenTest test);
  Expr sequence(std::vector<Expr> parts);
  Expr choice(std::vector<Expr> options);
  Expr empty() { return sequence({}); }
  Expr nothing() { return choice({}); }
  Expr optional(Expr part) { return choice({part, empty()}); }
  Expr repeat(Expr part, Bounds times = {});

  // One or more items with separators between them, in any order: each of `items` at most once, and `other` freely.
  struct Item {
    Expr rule;  // which must take some text
    bool required;
  };
  static constexpr int kMaxUnordered = 31;  // each has a bit of the counter
  Expr any_order(const std::vector<Item>& items, Expr other, Expr separator);

  // The automaton's texts whose length in characters is within `length`. `spell` says how a character is written.
  using Spelling = std::function<Expr(const CharSet&)>;
  Expr automaton(const Automaton& texts, Bounds length, const Spelling& spell);
  Expr automaton(const Automaton& texts);

  // A rule may be used before it is defined. `name` stands for it in errors.
  Expr declare(std::string name = {});
  void define(Expr rule, Expr body);
  Expr rule(Expr body, std::string name = {});

  Expr include(const Grammar& other);

  // How much has been built. `rewind` forgets all that came after a mark.
  struct Mark {
    size_t terms, nodes, rules, tokens, size;
  };
  Mark mark() const;
  void rewind(const Mark& mark);

  // A test of whether any text matches a rule that was declared after `since`.
  std::function<bool(Expr)> liveness(const Mark& since) const;

  // Whether so little room is left that only small parts should be added.
  bool nearly_full() const;

  // The steps spent on this grammar's schemas, which share a limit. Rewinding adds the parts that it wastes.
  size_t& schema_steps() { return schema_steps_; }

  // `root` must be a rule. Fails if the grammar is too large, is left-recursive or matches nothing.
  Grammar finish(Expr root) &&;

 private:
  // For each state, its ways on. A target of -1 leaves the graph.
  using Graph = std::vector<std::vector<std::pair<Expr, int>>>;
  struct Term {
    enum class Kind : uint8_t { kBytes, kNode, kSequence, kChoice, kLoop, kGraph };
    Kind kind;
    std::vector<Expr> parts;
    std::vector<ByteRange> bytes;
    Node node;    // for kNode, all but its `next`
    Graph graph;  // for kGraph
  };

  Expr add(Term term);
  Expr single(Node::Kind kind, int argument);
  Expr count_step(Bounds bounds, int still_needed);
  const Term& term(Expr expr) const { return terms_[static_cast<int32_t>(expr)]; }
  void spend(size_t steps);

  // Makes the nodes that take `expr` and go on at `next`, and returns the first.
  int32_t emit(Expr expr, int32_t next);
  int32_t emit_graph(const Graph& states, int32_t next);
  int32_t add_node(Node node);
  int32_t either(int32_t first, int32_t second);

  std::vector<Term> terms_;
  Network network_;
  size_t size_ = 0;
  size_t schema_steps_ = 0;
};

}  // namespace quern::grammar
