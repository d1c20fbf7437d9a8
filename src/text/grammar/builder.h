#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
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

  // The automaton's texts whose length in characters is within `length`. `spell` says how a character is written.
  using Spelling = std::function<Expr(const CharSet&)>;
  Expr automaton(const Automaton& texts, Bounds length, const Spelling& spell);
  Expr automaton(const Automaton& texts);

  // A rule may be used before it is defined. `name` stands for it in errors.
  Expr declare(std::string name = {});
  void define(Expr rule, Expr body);
  Expr rule(Expr body, std::string name = {});

  Expr include(const Grammar& other);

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
};

}  // namespace quern::grammar
