#include "engine/prefix_cache.h"

#include <algorithm>
#include <tuple>

#include "base/bits.h"

namespace quern {

PrefixCache::Found PrefixCache::search(std::span<const Token> tokens) const {
  Found found;
  int& common = found.match.common;
  Node* node = root_.get();
  while (common == node->depth && common < std::ssize(tokens)) {
    const auto child = node->children.find(tokens[common]);
    if (child == node->children.end()) break;
    node = child->second.get();
    common += common_start(node->edge, tokens.subspan(common));
    if (common == node->depth && node->state) found = {{common, common}, node};
  }
  if (found.match.resumable == common || store_.kinds().recurrent) return found;
  Node* longer = resumable_below(node, common);
  return longer != nullptr ? Found{{common, common}, longer} : found;
}

// Below a state whose window has passed `length`, so have all the others.
PrefixCache::Node* PrefixCache::resumable_below(Node* top, int length) const {
  for (std::vector<Node*> open = {top}; !open.empty();) {
    Node* node = open.back();
    open.pop_back();
    if (!node->state) {
      for (const auto& [token, child] : node->children) open.push_back(child.get());
    } else if (store_.resume_point(*node->state, length) == length) {
      return node;
    }
  }
  return nullptr;
}

SequenceState PrefixCache::resume(std::span<const Token> tokens) {
  const auto [match, node] = search(tokens);
  if (node == nullptr) return {};
  touch(node);
  last_resumed_ = node;
  return store_.fork(*node->state, match.resumable);
}

PrefixCache::Node* PrefixCache::make_node(std::span<const Token> tokens) {
  Node* node = root_.get();
  while (node->depth < std::ssize(tokens)) {
    const auto rest = tokens.subspan(node->depth);
    std::unique_ptr<Node>& child = node->children[rest[0]];
    const int common = child ? common_start(child->edge, rest) : std::ssize(rest);
    if (!child || common < std::ssize(child->edge)) {
      auto made = std::make_unique<Node>(Node{node, {rest.begin(), rest.begin() + common}, node->depth + common});
      if (child) {
        child->parent = made.get();
        child->edge = {child->edge.begin() + common, child->edge.end()};
        const Token first = child->edge[0];
        made->children[first] = std::move(child);
      }
      child = std::move(made);
    }
    node = child.get();
  }
  return node;
}

void PrefixCache::keep(std::span<const Token> tokens, SequenceState state) {
  if (state.length == 0) return;
  Node* node = make_node(tokens.first(state.length));
  if (node->state) {
    store_.release(*node->state);
  } else {
    entries_.push_back(node);
  }
  node->state = std::move(state);
  touch(node);
  if (!store_.kinds().rewindable()) return;
  // A longer state serves for any start of itself.
  if (!node->children.empty()) return drop(node);
  if (node->parent->state) drop(node->parent);
}

void PrefixCache::touch(Node* node) {
  node->clock = clock_;
  node->last_use = ++uses_;
}

// The tokens that would have to be computed again without it, for each byte that it alone holds.
double PrefixCache::worth(const Node& node) const {
  const Node* fallback = node.parent;
  while (!store_.kinds().rewindable() && fallback->parent != nullptr && !fallback->state) fallback = fallback->parent;
  const int tokens = node.depth - fallback->depth;
  const int64_t bytes =
      (node.children.empty() ? ceil_div(tokens, kPageTokens) : 0) * store_.piece_bytes(Pool::kPages) +
      ceil_div(std::min(tokens, store_.kinds().window), kPageTokens) * store_.piece_bytes(Pool::kWindowPages) +
      store_.piece_bytes(Pool::kSlots);
  return node.clock + static_cast<double>(tokens) / static_cast<double>(bytes + 1);
}

bool PrefixCache::evict(Pool pool) {
  if (entries_.empty()) return false;
  Node* victim = std::ranges::min(entries_, {}, [&](const Node* node) {
    const bool frees_nothing = pool == Pool::kPages && !node->children.empty();
    return std::tuple(node == last_resumed_, frees_nothing, worth(*node), node->last_use);
  });
  clock_ = std::max(clock_, worth(*victim));
  drop(victim);
  return true;
}

void PrefixCache::clear() {
  while (!entries_.empty()) drop(entries_.back());
}

void PrefixCache::drop(Node* node) {
  store_.release(*node->state);
  node->state.reset();
  std::erase(entries_, node);
  if (last_resumed_ == node) last_resumed_ = nullptr;

  if (node->children.empty()) {
    const Token first = node->edge[0];
    node = node->parent;
    node->children.erase(first);
  }
  // A node that neither holds a state nor branches joins its child.
  if (node->parent == nullptr || node->state || node->children.size() != 1) return;
  std::unique_ptr<Node> child = std::move(node->children.begin()->second);
  child->edge.insert(child->edge.begin(), node->edge.begin(), node->edge.end());
  child->parent = node->parent;
  std::unique_ptr<Node>& place = node->parent->children[node->edge[0]];
  place = std::move(child);
}

std::vector<PrefixCache::Entry> PrefixCache::list() const {
  std::vector<Entry> entries;
  std::vector<Token> path;
  int shared = 0;
  for (std::vector<const Node*> open = {root_.get()}; !open.empty();) {
    const Node* node = open.back();
    open.pop_back();
    path.resize(node->depth - node->edge.size());
    shared = std::min<int>(shared, path.size());
    path.insert(path.end(), node->edge.begin(), node->edge.end());
    if (node->state) {
      entries.push_back({{path.begin() + shared, path.end()}, shared, &*node->state});
      shared = node->depth;
    }
    for (const auto& [token, child] : node->children) open.push_back(child.get());
  }
  return entries;
}

}  // namespace quern
