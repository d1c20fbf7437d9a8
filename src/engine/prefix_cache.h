#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/owner.h"
#include "engine/state_store.h"

namespace quern {

// States that later requests can start from, in a radix tree over their tokens for each owner. States with a common
// start share its pages. A model that can rewind to any position keeps states only at the leaves; for any other, the
// states along a path are its snapshots.
class PrefixCache {
 public:
  explicit PrefixCache(StateStore& store) : store_(store) {}
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;

  int size() const { return static_cast<int>(leaves_.size() + inner_.size()); }
  // Rises whenever a state is kept or resumed.
  int64_t uses() const { return uses_; }

  struct Match {
    int resumable = 0;  // the longest prefix from which every layer can go on
    int common = 0;     // the longest prefix that was seen before
  };
  Match match(const Owner& owner, std::span<const Token> tokens) const { return search(owner, tokens).match; }
  // A fork of the longest resumable start of `tokens`, which may be empty.
  SequenceState resume(const Owner& owner, std::span<const Token> tokens);

  // Takes over a state that was computed from the start of `tokens`. It replaces one at the same place.
  void keep(const Owner& owner, std::span<const Token> tokens, SequenceState state);

  // Cuts the state of just these `tokens` back to `length`, if there is one. The model must be able to rewind.
  void shorten(const Owner& owner, std::span<const Token> tokens, int length);

  // Drops the state that is least worth its bytes, preferring one that frees some of `pool`. False if there is none.
  bool evict(Pool pool);
  void clear();

  struct Entry {
    Owner owner;
    std::vector<Token> tokens;  // those after the first `shared`
    int shared;                 // with the entry before it
    const SequenceState* state;
  };
  // Every state, each before those that extend it.
  std::vector<Entry> list() const;

 private:
  using Rank = std::pair<double, int64_t>;  // a state's worth, and then its last use
  struct Node {
    Node* parent = nullptr;
    std::vector<Token> edge;
    int depth = 0;  // at the end of the edge
    std::map<Token, std::unique_ptr<Node>> children;
    std::optional<SequenceState> state;  // every leaf has one
    double clock = 0;                    // at its last use
    int64_t last_use = 0;
    Rank rank;
    const Owner* owner = nullptr;  // of a root
  };
  struct Found {
    Match match;
    Node* node = nullptr;
  };

  Found search(const Owner& owner, std::span<const Token> tokens) const;
  Node* resumable_below(Node* top, int length) const;
  Node* make_node(const Owner& owner, std::span<const Token> tokens);
  void touch(Node* node);
  double worth(const Node& node) const;
  void rank(Node* node);
  void rank_below(Node* top);
  Node* lowest_value(const std::map<Rank, Node*>& ranked) const;
  void drop(Node* node);

  StateStore& store_;
  std::map<Owner, std::unique_ptr<Node>> roots_;
  // The nodes with a state. Whatever changes a node's worth, or whether it is a leaf, must rank it again.
  std::map<Rank, Node*> leaves_;
  std::map<Rank, Node*> inner_;
  Node* last_resumed_ = nullptr;
  // Rises to the worth of each evicted state, so that a state which is not used falls behind newer ones.
  double clock_ = 0;
  int64_t uses_ = 0;
};

}  // namespace quern
