#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/network.h"

namespace quern::grammar {

// A network as a deterministic automaton over bytes, whose states are made when first reached.
//
// A state is a set of items. An item's frame is the set of items at which to go on when its rule is complete. Equal
// sets get equal numbers, so a state recurs whenever the same continuations do. All callers of a rule at one position
// share a frame, as in an Earley parser, so ambiguity costs polynomial time rather than exponential.
class States {
 public:
  using Id = int32_t;
  static constexpr Id kDead = 0;

  // `tokens` gives the id for each of the network's token tests.
  States(const Network& network, std::vector<Token> tokens);

  Id start();

  Id after_byte(Id state, uint8_t byte) {
    const Id known = table_[static_cast<size_t>(state) * classes_ + class_of_[byte]];
    return known >= 0 ? known : find_after_byte(state, byte);
  }

  // Follows only the tests that name tokens.
  Id after_token(Id state, Token token);

  Id merge(Id a, Id b);
  bool complete(Id state) const { return states_[state].complete; }

  // The tokens that a state's tests name, and whether any test is negated.
  struct NamedTokens {
    std::vector<Token> tokens;
    bool negated = false;
  };
  NamedTokens named_tokens(Id state) const;

  // The one byte, apart from those in `ignored`, or the one named token that a state takes, if it takes nothing else.
  std::optional<uint8_t> only_byte(Id state, std::string_view ignored) const;
  std::optional<Token> only_token(Id state) const;

  // Building new states spends a work budget, and throws an Error when it runs out.
  void renew_allowance();

  // Whether there are enough states to call `keep_only`, which renumbers `state` and frees all others.
  bool crowded() const;
  Id keep_only(Id state);

 private:
  struct Item {
    int32_t node;
    int32_t count;
    int32_t frame;
    auto operator<=>(const Item&) const = default;
  };
  using Items = std::vector<Item>;

  struct Hash {
    size_t operator()(const Item& item) const;
    size_t operator()(const Items& items) const;
  };
  using Numbers = std::unordered_map<Items, int32_t, Hash>;

  struct State {
    const Items* seeds = nullptr;
    Items waiting;  // all that the seeds lead to and that take a byte or a token
    bool complete = false;
  };

  // A rule that is called at the position being worked out. Its callers are not all known yet, so items refer to it by
  // a negative frame.
  struct Call {
    int32_t rule;
    Items callers;
    int32_t frame = 0;
  };

  void clear();
  Id find_after_byte(Id state, uint8_t byte);
  Id state_of(Items& seeds);
  int32_t frame_of(Items callers);
  State expand(const Items& seeds);
  void settle(std::vector<Call>& calls, Items& waiting);
  void spend(size_t work);

  const Network& network_;
  std::vector<Token> tokens_;
  std::array<uint8_t, 256> class_of_{};  // bytes that no node tells apart share a column of the table
  size_t classes_ = 0;

  std::vector<Id> table_;  // -1 where not worked out yet
  std::vector<State> states_;
  Numbers state_numbers_;
  std::vector<const Items*> frames_;
  Numbers frame_numbers_;
  Items moved_;

  size_t work_ = 0;
  size_t bytes_ = 0;
  size_t kept_bytes_ = 0;
};

}  // namespace quern::grammar
