#pragma once

#include <array>

#include "base/token.h"
#include "engine/speculation/acceptance_rate.h"

namespace quern {

// One token of a draft that was made from a drafter's logits.
struct Guess {
  Token token;       // one of the next two
  Token drawn;       // by the request's sampler, with the random number that the model's own token will get
  Token likeliest;   // the first of the sampler's candidates
  float confidence;  // the probability that the drafter gives `token`
};

// How well a drafter has guessed lately.
class DrafterRecord {
 public:
  // That a token is right if those before it are: one that is yet to be guessed, and one that has been.
  double chance() const { return all_.chance(kDefaultChance); }
  double chance(const Guess& guess) const { return by_confidence_[grade_of(guess)].chance(guess.confidence); }
  // A drafter that is close to the model does best to draw as the model will. A weaker one's ranking below the first
  // place says little, so its likeliest token is right more often.
  bool prefers_drawn() const { return drawn_wins_.chance(kDefaultDrawnWins) > 0.5; }

  void record(const Guess& guess, Token truth) {
    all_.record(guess.token == truth);
    by_confidence_[grade_of(guess)].record(guess.token == truth);
    if ((guess.drawn == truth) != (guess.likeliest == truth)) drawn_wins_.record(guess.drawn == truth);
  }
  void record_no_guess() { all_.record(false); }
  // The record grows only while the drafter is used, so it decays to the prior until the drafter is tried again.
  void fade() { all_.fade(kFadeWhileUnused); }

 private:
  static constexpr int kGrades = 6;
  static constexpr double kDefaultChance = 0.7;
  static constexpr double kDefaultDrawnWins = 0.55;
  static constexpr double kFadeWhileUnused = 0.99;

  static int grade_of(const Guess& guess) { return static_cast<int>(guess.confidence * (kGrades - 0.5F)); }

  AcceptanceRate all_;
  std::array<AcceptanceRate, kGrades> by_confidence_;
  AcceptanceRate drawn_wins_;  // where just one of the two was right
};

}  // namespace quern
