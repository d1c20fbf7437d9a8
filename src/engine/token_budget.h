// How many tokens a step takes, and whose.
#pragma once

#include <span>
#include <vector>

namespace quern {

// Some tokens of one sequence, of which the last `outputs` need logits.
struct Work {
  int tokens = 0;
  int outputs = 0;
  bool indivisible = false;  // a step takes all of it or none
  bool operator==(const Work&) const = default;
};

// Divides one step's budget among the running sequences, oldest first, and returns each one's part. Decoding goes
// before prefill, so that a long prompt does not stall the streams beside it.
std::vector<Work> divide_budget(std::span<const Work> pending, Work budget);

// The chunk of prefill that a step may take while replies are streaming, from the measured times of earlier steps.
class PrefillBudget {
 public:
  // Until a step with prefill has been timed. It keeps the matmuls efficient on any device.
  static constexpr int kDefaultTokens = 128;

  int tokens() const;
  void record_step(int decode_tokens, int prefill_tokens, double seconds);

 private:
  double decode_step_seconds_ = 0;
  double token_seconds_ = 0;  // in steps with prefill
};

}  // namespace quern
