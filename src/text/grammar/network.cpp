#include "text/grammar/network.h"

#include "base/error.h"

namespace quern::grammar {
namespace {

using Kind = Node::Kind;

// For each node, whether its rule can be completed from there: by some text, or else by none.
std::vector<bool> can_return(const Network& network, bool with_text) {
  struct Link {
    int32_t waiter;
    int32_t next_link;
  };
  const int count = std::ssize(network.nodes);
  std::vector<int32_t> first_link(count, -1);
  std::vector<Link> links;
  std::vector<int8_t> missing(count, 1);
  for (int32_t id = kSharedNodes; id < count; ++id) {
    const auto wait_for = [&](int32_t other) {
      links.push_back({id, first_link[other]});
      first_link[other] = std::ssize(links) - 1;
    };
    const Node& node = network.nodes[id];
    if (node.kind == Kind::kFail || (!with_text && (node.kind == Kind::kByte || node.kind == Kind::kToken))) continue;
    wait_for(node.next);
    if (node.kind == Kind::kSplit) wait_for(node.argument);
    if (node.kind == Kind::kCall) {
      wait_for(network.rules[node.argument].start);
      missing[id] = 2;
    }
  }

  std::vector<bool> result(count);
  for (std::vector<int32_t> ready = {kReturnNode}; !ready.empty();) {
    const int32_t id = ready.back();
    ready.pop_back();
    result[id] = true;
    for (int32_t link = first_link[id]; link >= 0; link = links[link].next_link) {
      if (--missing[links[link].waiter] == 0) ready.push_back(links[link].waiter);
    }
  }
  return result;
}

// For each rule, the rules that it can call before it has taken any text.
std::vector<std::vector<int32_t>> leading_calls(const Network& network) {
  std::vector<std::vector<int32_t>> calls;
  std::vector<bool> seen(network.nodes.size());  // no two rules share a node that leads anywhere
  for (const Rule& rule : network.rules) {
    auto& own = calls.emplace_back();
    for (std::vector<int32_t> open = {rule.start}; !open.empty();) {
      const int32_t id = open.back();
      open.pop_back();
      const Node& node = network.nodes[id];
      if (seen[id] || node.kind == Kind::kByte || node.kind == Kind::kToken) continue;
      seen[id] = true;
      if (node.kind == Kind::kSplit) open.push_back(node.argument);
      if (node.kind == Kind::kCall) own.push_back(node.argument);
      if (node.kind != Kind::kCall || network.rules[node.argument].nullable) open.push_back(node.next);
    }
  }
  return calls;
}

void rank_rules(Network& network) {
  enum class Mark : uint8_t { kNew, kOpen, kRanked };
  auto calls = leading_calls(network);
  std::vector<Mark> marks(calls.size(), Mark::kNew);
  int32_t rank = std::ssize(calls);
  for (int32_t first = 0; first < std::ssize(calls); ++first) {
    if (marks[first] != Mark::kNew) continue;
    for (std::vector<int32_t> path = {first}; !path.empty();) {
      const int32_t rule = path.back();
      marks[rule] = Mark::kOpen;
      if (calls[rule].empty()) {
        marks[rule] = Mark::kRanked;
        network.rules[rule].rank = --rank;
        path.pop_back();
        continue;
      }
      const int32_t callee = calls[rule].back();
      calls[rule].pop_back();
      if (marks[callee] == Mark::kNew) path.push_back(callee);
      if (marks[callee] != Mark::kOpen) continue;
      // A loop passes through a named rule, and the path ends with the whole loop.
      while (path.size() > 1 && network.rules[path.back()].name.empty()) path.pop_back();
      fail("{} can begin with itself; write left recursion as a repetition", network.rules[path.back()].name);
    }
  }
}

}  // namespace

void prepare(Network& network) {
  const std::vector<bool> nullable = can_return(network, false);
  for (Rule& rule : network.rules) rule.nullable = nullable[rule.start];
  rank_rules(network);

  const std::vector<bool> alive = can_return(network, true);
  for (size_t id = kSharedNodes; id < network.nodes.size(); ++id) {
    if (!alive[id]) network.nodes[id] = {};
  }
  if (!alive[network.rules[network.root].start]) fail("no text can match {}", network.rules[network.root].name);
}

}  // namespace quern::grammar
