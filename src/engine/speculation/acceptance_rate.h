#pragma once

namespace quern {

// The recent share of drafted tokens from one source that were accepted.
class AcceptanceRate {
 public:
  // Close to `prior` until there is a record.
  double chance(double prior) const { return (right_ + prior * kPriorWeight) / (made_ + kPriorWeight); }

  void record(bool right) {
    fade(kMemory);
    right_ += right ? 1 : 0;
    made_ += 1;
  }
  void fade(double factor) {
    right_ *= factor;
    made_ *= factor;
  }

 private:
  static constexpr double kPriorWeight = 4;
  static constexpr double kMemory = 0.97;

  double right_ = 0;
  double made_ = 0;
};

}  // namespace quern
