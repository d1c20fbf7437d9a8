#include "engine/sampling/candidates.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/same_math.h"

namespace quern {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

bool more_probable(Candidate a, Candidate b) { return a.logit != b.logit ? a.logit > b.logit : a.token < b.token; }

float finite(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return std::isnan(value) ? -kLargest : std::clamp(value, -kLargest, kLargest);
}

}  // namespace

double total_weight(std::span<const float> logits) {
  constexpr double kNegligible = -30;  // a million such tokens weigh 1e-7 together
  const double best = *std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += logit - best > kNegligible ? same_math::exp(logit - best) : 0;
  return total;
}

float sigma_floor(std::span<const float> logits, float sigmas) {
  const double best = *std::ranges::max_element(logits);
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const float logit : logits) {
    if (logit == -kInfinity) continue;
    ++count;
    sum += logit - best;
    squares += (logit - best) * (logit - best);
  }
  const double variance = (squares - sum * sum / count) / count;
  return finite(best - sigmas * std::sqrt(std::max(variance, 0.0)));
}

// One pass with a rising threshold: once the list has been cut back a few times, hardly any logit passes it.
void Candidates::select(std::span<const float> logits, size_t count, float floor) {
  const auto cut_back = [&] {
    std::nth_element(list_.begin(), list_.begin() + count - 1, list_.end(), more_probable);
    list_.resize(count);
  };
  float threshold = std::nextafter(floor, -kInfinity);
  list_.clear();
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] > threshold) [[unlikely]] {
      list_.push_back({logits[token], static_cast<Token>(token)});
      if (list_.size() < 2 * count) continue;
      cut_back();
      threshold = list_.back().logit;
    }
  }
  if (list_.size() > count) cut_back();
  std::ranges::sort(list_, more_probable);
  temperature_ = 1;
}

void Candidates::assign(std::vector<Candidate> candidates) {
  list_ = std::move(candidates);
  std::ranges::sort(list_, more_probable);
  temperature_ = 1;
}

double Candidates::weight(size_t index) const { return same_math::exp(log_weight(index)); }

std::vector<double> Candidates::probabilities() const {
  std::vector<double> shares(size());
  double total = 0;
  for (size_t i = 0; i < size(); ++i) total += shares[i] = weight(i);
  for (double& share : shares) share /= total;
  return shares;
}

double Candidates::entropy() const {
  const std::vector<double> shares = probabilities();
  double sum = -same_math::log(shares[0]);
  for (size_t i = 1; i < size() && shares[i] > 0; ++i) sum -= shares[i] * log_weight(i);
  return sum;
}

void Candidates::keep_top_k(size_t count) { list_.resize(std::clamp<size_t>(count, 1, size())); }

void Candidates::keep_top_p(float mass, size_t min_keep, std::optional<double> total) {
  if (!total) {
    total = 0;
    for (size_t i = 0; i < size(); ++i) *total += weight(i);
  }
  size_t kept = 1;
  for (double sum = 1; kept < size() && sum < *total * mass; ++kept) sum += weight(kept);
  keep_top_k(std::max(kept, min_keep));
}

void Candidates::keep_min_p(float ratio, size_t min_keep) {
  size_t kept = 1;
  while (kept < size() && weight(kept) >= ratio) ++kept;
  keep_top_k(std::max(kept, min_keep));
}

// Surprise rises along the list, so those whose surprise is nearest to the entropy are one run of it.
void Candidates::keep_typical(float mass, size_t min_keep) {
  const std::vector<double> shares = probabilities();
  const double typical = -entropy() - same_math::log(shares[0]);  // as a log weight
  size_t first = 0;
  while (first < size() && log_weight(first) > typical) ++first;
  size_t end = first;
  for (double sum = 0; end - first < size() && (sum <= mass || end - first < std::max<size_t>(min_keep, 1));) {
    const bool goes_up = first > 0 && (end == size() || log_weight(first - 1) - typical <= typical - log_weight(end));
    sum += shares[goes_up ? --first : end++];
  }
  list_.resize(end);
  list_.erase(list_.begin(), list_.begin() + first);
}

void Candidates::keep_top_n_sigma(float sigmas) {
  std::vector<float> logits(size());
  std::ranges::transform(list_, logits.begin(), &Candidate::logit);
  keep_where([&logits, floor = sigma_floor(logits, sigmas)](size_t index) { return logits[index] >= floor; });
}

void Candidates::exclude_top_choices(float threshold, size_t min_keep) {
  const size_t above = std::ranges::count_if(probabilities(), [threshold](double share) { return share >= threshold; });
  if (above > 1 && size() - (above - 1) >= min_keep) list_.erase(list_.begin(), list_.begin() + above - 1);
}

void Candidates::keep_where(const std::function<bool(size_t)>& stays) {
  std::vector<Candidate> kept;
  for (size_t i = 0; i < size(); ++i) {
    if (stays(i)) kept.push_back(list_[i]);
  }
  if (kept.empty()) return keep_top_k(1);
  list_ = std::move(kept);
}

void Candidates::apply_temperature(double temperature) {
  constexpr double kFarthest = 1e100;  // keeps a product of several temperatures finite and above zero
  if (temperature <= 0) return keep_top_k(1);
  temperature_ = std::clamp(temperature_ * temperature, 1 / kFarthest, kFarthest);
}

void Candidates::rescore(std::span<float> row, const std::function<void()>& change) {
  for (const Candidate& candidate : list_) row[candidate.token] = finite(candidate.logit / temperature_);
  change();
  for (Candidate& candidate : list_) candidate.logit = finite(row[candidate.token]);
  std::ranges::sort(list_, more_probable);
  temperature_ = 1;
}

size_t Candidates::draw(double uniform) {
  if (size() == 1) return 0;
  running_sums_.clear();
  double total = 0;
  for (size_t i = 0; i < size(); ++i) running_sums_.push_back(total += weight(i));
  return std::ranges::lower_bound(running_sums_, uniform * total) - running_sums_.begin();
}

}  // namespace quern
