#include "text/grammar/network.h"

#include "base/error.h"

namespace quern::grammar {
namespace {

using Kind = Node::Kind;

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

std::vector<bool> can_return(const Network& network, bool with_text, int32_t first) {
  struct Link {
    int32_t waiter;
    int32_t next_link;
  };
  const int count = std::ssize(network.nodes);
  std::vector<int32_t> first_link(count - first, -1);
  std::vector<Link> links;
  std::vector<int8_t> missing(count - first, 1);
  std::vector<int32_t> ready;
  const auto release = [&](int32_t waiter) {
    if (--missing[waiter - first] == 0) ready.push_back(waiter);
  };
  for (int32_t id = first; id < count; ++id) {
    const auto wait_for = [&](int32_t other) {
      if (other >= first) {
        links.push_back({id, first_link[other - first]});
        first_link[other - first] = std::ssize(links) - 1;
      } else if (other != kFailNode) {
        release(id);
      }
    };
    const Node& node = network.nodes[id];
    if (node.kind == Kind::kFail || (!with_text && (node.kind == Kind::kByte || node.kind == Kind::kToken))) continue;
    if (node.names_rule()) {
      missing[id - first] = 2;
      wait_for(network.rules[node.argument].start);
    }
    wait_for(node.next);
    if (node.kind == Kind::kSplit) wait_for(node.argument);
  }

  std::vector<bool> result(first, true);
  result.resize(count);
  result[kFailNode] = false;
  while (!ready.empty()) {
    const int32_t id = ready.back();
    ready.pop_back();
    result[id] = true;
    for (int32_t link = first_link[id - first]; link >= 0; link = links[link].next_link) release(links[link].waiter);
  }
  return result;
}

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
