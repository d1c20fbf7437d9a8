#include "engine/prefix_cache.h"

#include <algorithm>

#include "base/bits.h"

namespace quern {

PrefixCache::Found PrefixCache::search(const Owner& owner, std::span<const Token> tokens) const {
  Found found;
  const auto root = roots_.find(owner);
  if (root == roots_.end()) return found;
  int& common = found.match.common;
  Node* node = root->second.get();
  while (common == node->depth && common < std::ssize(tokens)) {
    const auto child = node->children.find(tokens[common]);
    if (child == node->children.end()) break;
    node = child->second.get();
    common += common_prefix_length(node->edge, tokens.subspan(common));
    if (common == node->depth && node->state) found = {{common, common}, node};
  }
  if (found.match.resumable == common || store_.kinds().recurrent) return found;
  Node* longer = resumable_below(node, common);
  return longer != nullptr ? Found{{common, common}, longer} : found;
}

// If a state's window has slid past `length`, so have those of its descendants, which are skipped.
PrefixCache::Node* PrefixCache::resumable_below(Node* top, int length) const {
  // Any state will do for a rewindable model, and a node may have thousands of children.
  while (store_.kinds().rewindable() && !top->state) top = top->children.rbegin()->second.get();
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

SequenceState PrefixCache::resume(const Owner& owner, std::span<const Token> tokens) {
  const auto [match, node] = search(owner, tokens);
  if (node == nullptr) return {};
  touch(node);
  last_resumed_ = node;
  return store_.fork(*node->state, match.resumable);
}

PrefixCache::Node* PrefixCache::make_node(const Owner& owner, std::span<const Token> tokens) {
  const auto [root, is_new] = roots_.try_emplace(owner);
  if (is_new) root->second = std::make_unique<Node>(Node{.owner = &root->first});
  Node* node = root->second.get();
  while (node->depth < std::ssize(tokens)) {
    const auto rest = tokens.subspan(node->depth);
    std::unique_ptr<Node>& child = node->children[rest[0]];
    const int common = child ? common_prefix_length(child->edge, rest) : std::ssize(rest);
    if (!child || common < std::ssize(child->edge)) {
      auto made = std::make_unique<Node>(Node{node, {rest.begin(), rest.begin() + common}, node->depth + common});
      if (child) {
        child->parent = made.get();
        child->edge = {child->edge.begin() + common, child->edge.end()};
        rank(child.get());
        const Token first = child->edge[0];
        made->children[first] = std::move(child);
      }
      child = std::move(made);
    }
    node = child.get();
  }
  return node;
}

void PrefixCache::keep(const Owner& owner, std::span<const Token> tokens, SequenceState state) {
  if (state.length == 0) return;
  Node* node = make_node(owner, tokens.first(state.length));
  const bool replaces = node->state.has_value();
  if (replaces) store_.release(*node->state);
  node->state = std::move(state);
  touch(node);
  rank(node->parent);
  if (!replaces) rank_below(node);
  if (!store_.kinds().rewindable()) return;
  // A longer state covers all of its prefixes.
  if (!node->children.empty()) return drop(node);
  if (node->parent->state) drop(node->parent);
}

void PrefixCache::shorten(const Owner& owner, std::span<const Token> tokens, int length) {
  const auto [match, node] = search(owner, tokens);
  if (node == nullptr || node->depth != std::ssize(tokens) || match.resumable != node->depth || length >= node->depth)
    return;
  SequenceState shorter = store_.fork(*node->state, length);
  drop(node);
  keep(owner, tokens, std::move(shorter));
}

void PrefixCache::touch(Node* node) {
  node->clock = clock_;
  node->last_use = ++uses_;
  rank(node);
}

// The tokens that would have to be computed again without it, for each byte that it alone holds.
double PrefixCache::worth(const Node& node) const {
  const Node* fallback = node.parent;
  while (!store_.kinds().rewindable() && fallback->parent != nullptr && !fallback->state) fallback = fallback->parent;
  const int tokens = node.depth - fallback->depth;
  const int64_t bytes =
      (node.children.empty() ? ceil_div(tokens, kPageTokens) : 0) * store_.state_block_bytes(Pool::kPages) +
      ceil_div(std::min(tokens, store_.kinds().window), kPageTokens) * store_.state_block_bytes(Pool::kWindowPages) +
      store_.state_block_bytes(Pool::kSlots);
  return node.clock + static_cast<double>(tokens) / static_cast<double>(bytes + 1);
}

void PrefixCache::rank(Node* node) {
  leaves_.erase(node->rank);
  inner_.erase(node->rank);
  if (!node->state) return;
  node->rank = {worth(*node), node->last_use};
  (node->children.empty() ? leaves_ : inner_).emplace(node->rank, node);
}

// The snapshots that fall back on `top`, or would if it had a state.
void PrefixCache::rank_below(Node* top) {
  if (store_.kinds().rewindable()) return;
  for (std::vector<Node*> open = {top}; !open.empty();) {
    const Node* node = open.back();
    open.pop_back();
    for (const auto& [token, child] : node->children) child->state ? rank(child.get()) : open.push_back(child.get());
  }
}

// Null if there is none but the state that was last resumed.
PrefixCache::Node* PrefixCache::lowest_value(const std::map<Rank, Node*>& ranked) const {
  for (const auto& [place, node] : ranked) {
    if (node != last_resumed_) return node;
  }
  return nullptr;
}

bool PrefixCache::evict(Pool pool) {
  Node* victim = lowest_value(leaves_);
  // Later states hold an inner one's pages too, so it makes room for pages only by giving up spare bytes.
  const bool inner_helps =
      pool != Pool::kPages || store_.uses_spare(Pool::kSlots) || store_.uses_spare(Pool::kWindowPages);
  Node* inner = lowest_value(inner_);
  if (victim == nullptr || (inner != nullptr && inner_helps && inner->rank < victim->rank)) victim = inner;
  if (victim == nullptr) victim = last_resumed_;
  if (victim == nullptr) return false;
  clock_ = std::max(clock_, victim->rank.first);
  drop(victim);
  return true;
}

void PrefixCache::clear() {
  while (!leaves_.empty()) drop(leaves_.begin()->second);
}

void PrefixCache::drop(Node* node) {
  store_.release(*node->state);
  node->state.reset();
  rank(node);
  rank_below(node);
  if (last_resumed_ == node) last_resumed_ = nullptr;

  if (node->children.empty()) {
    const Token first = node->edge[0];
    node = node->parent;
    node->children.erase(first);
    rank(node);
  }
  if (node->parent == nullptr) {
    if (node->children.empty()) roots_.erase(roots_.find(*node->owner));
    return;
  }
  // A node that neither holds a state nor branches joins its child.
  if (node->state || node->children.size() != 1) return;
  std::unique_ptr<Node> child = std::move(node->children.begin()->second);
  child->edge.insert(child->edge.begin(), node->edge.begin(), node->edge.end());
  child->parent = node->parent;
  rank(child.get());
  std::unique_ptr<Node>& place = node->parent->children[node->edge[0]];
  place = std::move(child);
}

std::vector<PrefixCache::Entry> PrefixCache::list() const {
  std::vector<Entry> entries;
  std::vector<Token> path;
  int shared = 0;
  for (const auto& [owner, root] : roots_) {
    for (std::vector<const Node*> open = {root.get()}; !open.empty();) {
      const Node* node = open.back();
      open.pop_back();
      path.resize(node->depth - node->edge.size());
      shared = std::min<int>(shared, path.size());
      path.insert(path.end(), node->edge.begin(), node->edge.end());
      if (node->state) {
        entries.push_back({owner, {path.begin() + shared, path.end()}, shared, &*node->state});
        shared = node->depth;
      }
      for (const auto& [token, child] : node->children) open.push_back(child.get());
    }
  }
  return entries;
}

}  // namespace quern
