#pragma once

#include <array>

namespace quern {

// What steps cost on this machine, in units of a step of one token. Seconds drift with the context and with other
// programs, so only the ratios between neighbouring steps are learned from.
class StepCosts {
 public:
  StepCosts();

  double of_step(int tokens) const;
  // Of one pass of a drafter.
  double of_pass() const { return pass_; }

  // For a step that holds no prompt.
  void record_step(int tokens, int sequences, double seconds);
  void record_passes(int passes, double seconds);

 private:
  static constexpr int kDoublings = 10;

  // For each doubling of the tokens, the logarithm of the factor by which the cost grows.
  std::array<double, kDoublings> growth_;
  std::array<double, kDoublings> evidence_ = {};
  double pass_ = 0.1;
  int passes_timed_ = 0;
  double unit_seconds_ = 0;

  int last_tokens_ = 0;
  int last_sequences_ = 0;
  double last_seconds_ = 0;
};

}  // namespace quern
