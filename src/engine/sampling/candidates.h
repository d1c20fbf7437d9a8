#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "program/backend.h"

namespace quern {

// The softmax's denominator for a whole row, in units of its largest term.
double total_weight(std::span<const float> logits);
// The least logit that top-n-sigma keeps. Banned tokens do not count.
float sigma_floor(std::span<const float> logits, float sigmas);

// The tokens that may still be drawn, most probable first. Each filter sees the probabilities of what the last one
// left, and leaves at least one token.
class Candidates {
 public:
  // The `count` largest logits that are at least `floor`. That may be none.
  void select(std::span<const float> logits, size_t count, float floor);
  void assign(std::vector<Candidate> candidates);

  size_t size() const { return list_.size(); }
  Token token(size_t index) const { return list_[index].token; }
  // The log of a candidate's probability over the first one's.
  double log_weight(size_t index) const { return (double{list_[index].logit} - list_[0].logit) / temperature_; }
  std::vector<double> probabilities() const;
  double entropy() const;

  void keep_top_k(size_t count);
  // `total` stands in for the candidates' own weight, if they are only the start of a longer list.
  void keep_top_p(float mass, size_t min_keep, std::optional<double> total = std::nullopt);
  void keep_min_p(float ratio, size_t min_keep);
  void keep_typical(float mass, size_t min_keep);
  void keep_top_n_sigma(float sigmas);
  // XTC: of those at or above `threshold`, only the least probable stays.
  void exclude_top_choices(float threshold, size_t min_keep);
  void keep_where(const std::function<bool(size_t index)>& stays);

  void apply_temperature(double temperature);
  // Puts the logits at their tokens' places in `row`, lets `change` work on it, and takes them back.
  void rescore(std::span<float> row, const std::function<void()>& change);

  // The index at which the probabilities add up to `uniform`.
  size_t draw(double uniform);

 private:
  double weight(size_t index) const;

  std::vector<Candidate> list_;
  double temperature_ = 1;  // that the logits have yet to be divided by
  std::vector<double> running_sums_;
};

}  // namespace quern
