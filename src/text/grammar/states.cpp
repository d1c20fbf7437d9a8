#include "text/grammar/states.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/error.h"
#include "text/grammar/sorted_set.h"

namespace quern::grammar {
namespace {

using Kind = Node::Kind;

// Work is counted in items visited. A JSON schema needs some thousands for a token.
constexpr size_t kAllowance = 500'000;
constexpr size_t kWorkPerState = 32;
constexpr size_t kItemsScannedPerWork = 16;

constexpr size_t kCacheBytes = size_t{8} << 20;
constexpr size_t kMaxKeptBytes = size_t{32} << 20;
constexpr size_t kBytesPerSet = 128;  // a rough figure for the hash table's entry and the vectors' headers

}  // namespace

size_t States::Hash::operator()(const Item& item) const {
  const uint64_t mixed = item.node * 0x9E3779B97F4A7C15U + item.count * 0xC2B2AE3D27D4EB4FU + item.frame;
  return mixed ^ (mixed >> 32);
}

size_t States::Hash::operator()(const Items& items) const {
  size_t hash = 0;
  for (const Item& item : items) hash = hash * 0x100000001B3U + (*this)(item);
  return hash;
}

States::States(const Network& network, std::vector<Token> tokens) : network_(network), tokens_(std::move(tokens)) {
  std::array<bool, 257> begins_class{};
  for (const Node& node : network.nodes) {
    if (node.kind == Kind::kByte) begins_class[node.low] = begins_class[node.high + 1] = true;
  }
  for (int byte = 1; byte < 256; ++byte) class_of_[byte] = class_of_[byte - 1] + (begins_class[byte] ? 1 : 0);
  classes_ = class_of_[255] + 1;
  clear();
}

void States::clear() {
  table_.assign(classes_, kDead);
  states_.assign(1, {});
  states_[kDead].seeds = &(state_numbers_ = {{{}, kDead}}).begin()->first;
  frames_.clear();
  frame_numbers_.clear();
  bytes_ = 0;
}

void States::renew_allowance() { work_ = 0; }

void States::spend(size_t work) {
  work_ += work;
  if (work_ > kAllowance) fail("the grammar is too ambiguous: one token takes more than {} steps", kAllowance);
}

States::Id States::start() {
  Items seeds = {{network_.rules[network_.root].start, 0, frame_of({{kDoneNode, 0, 0}})}};
  return state_of(seeds);
}

States::Id States::find_after_byte(Id state, uint8_t byte) {
  spend(states_[state].waiting.size() / kItemsScannedPerWork);
  moved_.clear();
  for (const Item& item : states_[state].waiting) {
    const Node& node = network_.nodes[item.node];
    if (node.kind == Kind::kByte && node.low <= byte && byte <= node.high) {
      moved_.push_back({node.next, item.count, item.frame});
    }
  }
  const Id next = state_of(moved_);
  table_[state * classes_ + class_of_[byte]] = next;
  return next;
}

States::Id States::after_token(Id state, Token token) {
  if (tokens_.empty()) return kDead;
  spend(states_[state].waiting.size() / kItemsScannedPerWork);
  moved_.clear();
  for (const Item& item : states_[state].waiting) {
    const Node& node = network_.nodes[item.node];
    if (node.kind == Kind::kToken && (tokens_[node.argument] == token) != network_.tokens[node.argument].negated) {
      moved_.push_back({node.next, item.count, item.frame});
    }
  }
  return state_of(moved_);
}

States::NamedTokens States::named_tokens(Id state) const {
  NamedTokens named;
  for (const Item& item : states_[state].waiting) {
    const Node& node = network_.nodes[item.node];
    if (node.kind != Kind::kToken) continue;
    named.tokens.push_back(tokens_[node.argument]);
    named.negated |= network_.tokens[node.argument].negated;
  }
  make_set(named.tokens);
  return named;
}

std::optional<uint8_t> States::only_byte(Id state, std::string_view ignored) const {
  std::optional<uint8_t> only;
  for (const Item& item : states_[state].waiting) {
    const Node& node = network_.nodes[item.node];
    if (node.kind != Kind::kByte) return std::nullopt;
    for (int byte = node.low; byte <= node.high; ++byte) {
      if (ignored.find(static_cast<char>(byte)) != std::string_view::npos) continue;
      if (only && *only != byte) return std::nullopt;
      only = byte;
    }
  }
  return only;
}

std::optional<Token> States::only_token(Id state) const {
  std::optional<Token> only;
  for (const Item& item : states_[state].waiting) {
    const Node& node = network_.nodes[item.node];
    if (node.kind != Kind::kToken || network_.tokens[node.argument].negated) return std::nullopt;
    if (only && *only != tokens_[node.argument]) return std::nullopt;
    only = tokens_[node.argument];
  }
  return only;
}

States::Id States::merge(Id a, Id b) {
  if (a == kDead || b == kDead) return a == kDead ? b : a;
  moved_ = *states_[a].seeds;
  moved_.insert(moved_.end(), states_[b].seeds->begin(), states_[b].seeds->end());
  return state_of(moved_);
}

States::Id States::state_of(Items& seeds) {
  if (seeds.empty()) return kDead;
  spend(seeds.size());
  make_set(seeds);
  if (const auto known = state_numbers_.find(seeds); known != state_numbers_.end()) return known->second;

  spend(kWorkPerState);
  State state = expand(seeds);
  const Id id = std::ssize(states_);
  state.seeds = &state_numbers_.emplace(seeds, id).first->first;
  bytes_ += kBytesPerSet + classes_ * sizeof(Id) + (seeds.size() + state.waiting.size()) * sizeof(Item);
  states_.push_back(std::move(state));
  table_.resize(table_.size() + classes_, -1);
  return id;
}

int32_t States::frame_of(Items callers) {
  spend(callers.size());
  make_set(callers);
  const auto [entry, is_new] = frame_numbers_.try_emplace(std::move(callers), std::ssize(frames_));
  if (is_new) {
    frames_.push_back(&entry->first);
    bytes_ += kBytesPerSet + entry->first.size() * sizeof(Item);
  }
  return entry->second;
}

States::State States::expand(const Items& seeds) {
  State state;
  std::vector<Call> calls;
  std::unordered_map<int32_t, int32_t> call_of_rule;
  std::unordered_set<Item, Hash> seen;
  for (Items open = seeds; !open.empty();) {
    const Item item = open.back();
    open.pop_back();
    spend(1);
    if (item.node == kFailNode || !seen.insert(item).second) continue;
    const Node& node = network_.nodes[item.node];
    const auto go_on = [&](int32_t count) { open.push_back({node.next, count, item.frame}); };
    switch (node.kind) {
      case Kind::kFail: break;
      case Kind::kDone: state.complete = true; break;
      case Kind::kByte:
      case Kind::kToken: state.waiting.push_back(item); break;
      case Kind::kReturn:
        // A rule that took no text has been stepped over already.
        if (item.frame >= 0) open.insert(open.end(), frames_[item.frame]->begin(), frames_[item.frame]->end());
        break;
      case Kind::kSplit:
        open.push_back({node.argument, item.count, item.frame});
        go_on(item.count);
        break;
      case Kind::kCall: {
        const Rule& rule = network_.rules[node.argument];
        const auto [call, is_new] = call_of_rule.try_emplace(node.argument, std::ssize(calls));
        if (is_new) {
          calls.push_back({node.argument});
          open.push_back({rule.start, 0, ~call->second});
        }
        calls[call->second].callers.push_back({node.next, item.count, item.frame});
        if (rule.nullable) go_on(item.count);
        break;
      }
      case Kind::kCount:
        if (item.count < node.argument) go_on(item.count + 1);
        break;
      case Kind::kCountUpTo: go_on(std::min(item.count + 1, node.argument)); break;
      case Kind::kAtLeast:
        if (item.count >= node.argument) go_on(0);
        break;
      case Kind::kMark:
        if ((item.count & node.argument) == 0) go_on(item.count | node.argument);
        break;
      case Kind::kMarked:
        if ((item.count & node.argument) == node.argument) go_on(0);
        break;
      case Kind::kNeeds: go_on(item.count); break;
    }
  }
  settle(calls, state.waiting);
  return state;
}

// Gives each call its frame, callers first.
void States::settle(std::vector<Call>& calls, Items& waiting) {
  const auto resolve = [&](Item& item) {
    if (item.frame < 0) item.frame = calls[~item.frame].frame;
  };
  std::vector<int> order(calls.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int call) { return network_.rules[calls[call].rule].rank; });
  for (const int call : order) {
    Items callers;
    for (Item caller : calls[call].callers) {
      resolve(caller);
      // A caller with nothing left to do is replaced by its own callers, so right recursion does not pile up frames.
      if (caller.node == kReturnNode) {
        spend(frames_[caller.frame]->size());
        callers.insert(callers.end(), frames_[caller.frame]->begin(), frames_[caller.frame]->end());
      } else {
        callers.push_back(caller);
      }
    }
    calls[call].frame = frame_of(std::move(callers));
  }
  for (Item& item : waiting) resolve(item);
}

bool States::crowded() const { return bytes_ > kCacheBytes + 2 * kept_bytes_; }

States::Id States::keep_only(Id state) {
  Items seeds = *states_[state].seeds;
  const Numbers old_numbers = std::move(frame_numbers_);  // owns what `old_frames` points to
  const std::vector<const Items*> old_frames = std::move(frames_);

  // A frame refers only to earlier ones, except the first, which refers to itself.
  std::vector<bool> needed(old_frames.size());
  for (const Item& item : seeds) needed[item.frame] = true;
  for (size_t frame = old_frames.size(); frame-- > 0;) {
    if (!needed[frame]) continue;
    for (const Item& item : *old_frames[frame]) needed[item.frame] = true;
  }

  clear();
  std::vector<int32_t> renumbered(old_frames.size());
  for (size_t frame = 0; frame < old_frames.size(); ++frame) {
    if (!needed[frame]) continue;
    Items callers = *old_frames[frame];
    for (Item& item : callers) item.frame = renumbered[item.frame];
    renew_allowance();
    renumbered[frame] = frame_of(std::move(callers));
  }
  kept_bytes_ = bytes_;
  if (kept_bytes_ > kMaxKeptBytes) fail("following the grammar takes more than {} MiB", kMaxKeptBytes >> 20);
  for (Item& item : seeds) item.frame = renumbered[item.frame];
  return state_of(seeds);
}

}  // namespace quern::grammar
