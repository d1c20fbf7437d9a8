#pragma once

#include <span>
#include <vector>

namespace quern {

// What is known of a prompt when its request starts. All are numbers of tokens.
struct PromptFacts {
  int length = 0;
  int resumed = 0;  // taken from the cache
  int seen = 0;     // the longest prefix that an earlier request had
  std::span<const int> boundaries;
};

// The lengths at which a model that cannot rewind should keep snapshots, rising. They are the places where later
// prompts are likely to diverge from this one, and one in every `interval` tokens for those that part anywhere else.
std::vector<int> plan_snapshots(const PromptFacts& prompt, int interval);

}  // namespace quern
