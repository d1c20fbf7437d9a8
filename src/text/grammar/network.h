#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/token.h"

namespace quern::grammar {

// A place within a rule. Each use of a rule has one counter, which starts at 0, so a bounded repetition takes the same
// few nodes whatever its bounds.
struct Node {
  enum class Kind : uint8_t {
    kFail,
    kReturn,     // the rule is complete
    kDone,       // the whole text is complete
    kByte,       // takes a byte from `low` to `high`
    kToken,      // takes what Network::tokens[argument] describes
    kSplit,      // goes on at both `next` and `argument`
    kCall,       // takes the rule `argument`
    kCount,      // passes only if the counter is below `argument`, and raises it
    kCountUpTo,  // raises the counter unless it has reached `argument`
    kAtLeast,    // passes only if the counter has reached `argument`
    kMark,       // passes only if the counter lacks the bit `argument`, and sets it
    kMarked,     // passes only if the counter has all the bits of `argument`
    kNeeds,      // takes nothing, but its path is cut off unless some text matches the rule `argument`
  };

  Kind kind = Kind::kFail;
  uint8_t low = 0;
  uint8_t high = 0;
  int32_t next = 0;
  int32_t argument = 0;

  bool names_rule() const { return kind == Kind::kCall || kind == Kind::kNeeds; }
};

// Every network starts with these nodes, which all its rules share.
enum SharedNode : int32_t { kFailNode, kReturnNode, kDoneNode, kSharedNodes };

struct TokenTest {
  Token id = -1;
  std::string text;  // names the token if there is no id
  bool negated = false;
};

struct Rule {
  std::string name;  // for errors
  int32_t start = kFailNode;
  bool nullable = false;
  int32_t rank = 0;  // lower than that of every rule which this one can begin with
};

// A grammar as one automaton over bytes for each rule.
struct Network {
  std::vector<Node> nodes = {{Node::Kind::kFail}, {Node::Kind::kReturn}, {Node::Kind::kDone}};
  std::vector<Rule> rules;
  std::vector<TokenTest> tokens;
  int32_t root = 0;
};

// For each node, whether its rule can be completed from there: by some text, or else by none. That is taken for granted
// of the nodes before `first`.
std::vector<bool> can_return(const Network& network, bool with_text, int32_t first = kSharedNodes);

// Cuts off every path that cannot be completed, and fills in `nullable` and `rank`. Fails on left recursion.
void prepare(Network& network);

}  // namespace quern::grammar
