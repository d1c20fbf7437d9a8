#pragma once

#include <map>
#include <utility>
#include <vector>

#include "text/grammar/builder.h"

namespace quern::grammar {

// One rule for each state that is asked for. Rules wait in a list rather than on the call stack, since one can lead to
// another without limit.
template <class State>
class RuleTable {
 public:
  explicit RuleTable(Builder& builder) : builder_(builder) {}

  Expr rule_for(State state) {
    const auto [entry, is_new] = rules_.try_emplace(std::move(state));
    if (is_new) {
      entry->second = builder_.declare();
      entries_.push_back(&*entry);
    }
    return entry->second;
  }

  // Defines each rule as `body(state)`, which may ask for more.
  template <class Body>
  void define_all(Body body) {
    for (size_t done = 0; done < entries_.size();) {
      const auto& [state, rule] = *entries_[done++];
      builder_.define(rule, body(state));
    }
  }

  // In the order in which they were first asked for.
  const std::vector<const std::pair<const State, Expr>*>& entries() const { return entries_; }

 private:
  Builder& builder_;
  std::map<State, Expr> rules_;
  std::vector<const std::pair<const State, Expr>*> entries_;
};

}  // namespace quern::grammar
