#include "engine/snapshot_plan.h"

#include <set>

namespace quern {

std::vector<int> plan_snapshots(const PromptFacts& prompt, int interval) {
  std::set<int> lengths = {prompt.resumed};
  // Adds `length` unless a snapshot lies at most `slack` tokens before it.
  const auto add = [&](int length, int slack) {
    if (length <= prompt.resumed || length >= prompt.length) return;
    if (length - *--lengths.upper_bound(length) > slack) lengths.insert(length);
  };
  for (const int boundary : prompt.boundaries) add(boundary, 0);
  add(prompt.seen, 8);
  for (int length = interval; length < prompt.length; length += interval) add(length, interval / 4);
  // A closing timestamp or question differs from one request to the next.
  add(prompt.length - 128, 64);
  // A template's last few tokens, such as `<think>`, are not in the next turn's prompt.
  add(prompt.length - 8, prompt.boundaries.empty() ? 0 : 32);
  // The same request again needs the last token's logits.
  add(prompt.length - 1, 3);
  return {++lengths.begin(), lengths.end()};
}

}  // namespace quern
