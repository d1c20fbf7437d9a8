#pragma once

#include <span>
#include <vector>

namespace quern {

// Some tokens of one sequence, of which the last `outputs` need logits.
struct Work {
  int tokens = 0;
  int outputs = 0;
  bool operator==(const Work&) const = default;
};

// Shares one step's budget among the running sequences, oldest first, and returns each one's part. Single tokens go
// before prompts, so that a long prompt does not stall the streams beside it.
std::vector<Work> schedule(std::span<const Work> pending, Work budget);

}  // namespace quern
