#pragma once

namespace quern {

// How often guesses of one kind have been right lately.
class Tally {
 public:
  // Close to `usual` until there is a record.
  double chance(double usual) const { return (right_ + usual * kWeightOfUsual) / (made_ + kWeightOfUsual); }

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
  static constexpr double kWeightOfUsual = 4;
  static constexpr double kMemory = 0.97;

  double right_ = 0;
  double made_ = 0;
};

}  // namespace quern
