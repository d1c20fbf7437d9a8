#include "engine/sampling/penalties.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/same_math.h"

namespace quern {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();

std::span<const Token> last_of(std::span<const Token> tokens, int count) {
  return count < 0 ? tokens : tokens.last(std::min<size_t>(tokens.size(), count));
}

// For each distance, how many of the window's last tokens also stand that much earlier. This is the Z-algorithm on the
// reversed window.
std::vector<int> repeat_lengths(std::span<const Token> window) {
  const int size = std::ssize(window);
  const auto back = window.rbegin();
  std::vector<int> lengths(size);
  // The match at distance `start` is the one that reaches furthest, to `end`.
  for (int distance = 1, start = 0, end = 0; distance < size; ++distance) {
    int length = distance < end ? std::min(end - distance, lengths[distance - start]) : 0;
    while (distance + length < size && back[length] == back[distance + length]) ++length;
    lengths[distance] = length;
    if (distance + length > end) {
      start = distance;
      end = distance + length;
    }
  }
  return lengths;
}

// Where the last breaker in `text` ends, or 0 if there is none.
size_t last_breaker_end(const SamplingOptions& options, std::string_view text) {
  size_t end = 0;
  for (const std::string& breaker : options.dry_breakers) {
    const size_t start = breaker.empty() ? std::string_view::npos : text.rfind(breaker);
    if (start != std::string_view::npos) end = std::max(end, start + breaker.size());
  }
  return end;
}

// A breaker counts however the text is cut into tokens.
int tokens_after_last_breaker(const SamplingOptions& options, std::span<const Token> tokens) {
  std::string text;
  std::vector<size_t> starts;
  starts.reserve(tokens.size());
  for (const Token token : tokens) {
    starts.push_back(text.size());
    if (options.texts != nullptr) text += options.texts->piece(token, true);
  }
  return starts.end() - std::ranges::lower_bound(starts, last_breaker_end(options, text));
}

}  // namespace

void apply_penalties(const SamplingOptions& options, std::span<const Token> history, std::span<float> logits) {
  const std::span<const Token> window = last_of(history, options.penalty_window);
  std::vector<Token> recent(window.begin(), window.end());
  std::ranges::sort(recent);
  for (auto run = recent.begin(); run != recent.end();) {
    const auto end = std::upper_bound(run, recent.end(), *run);
    float& logit = logits[*run];
    logit = logit > 0 ? logit / options.repeat_penalty : logit * options.repeat_penalty;
    logit -= static_cast<float>(end - run) * options.frequency_penalty + options.presence_penalty;
    logit = std::min(logit, kLargest);
    run = end;
  }
}

void apply_dry(const SamplingOptions& options, std::span<const Token> history, std::span<float> logits) {
  const std::span<const Token> window = last_of(history, options.dry_window);
  if (std::ssize(window) <= options.dry_allowed_length) return;
  const std::vector<int> lengths = repeat_lengths(window);
  const int longest = std::ranges::max(lengths);
  if (longest < options.dry_allowed_length) return;
  const int limit = tokens_after_last_breaker(options, last_of(window, longest + kMaxDryBreakerBytes));

  std::map<Token, int> repeats;  // the longest that each token would extend
  for (size_t distance = 1; distance < window.size(); ++distance) {
    const int length = std::min(lengths[distance], limit);
    if (length < options.dry_allowed_length) continue;
    int& known = repeats[window[window.size() - distance]];
    known = std::max(known, length);
  }
  const double log_base = same_math::log(options.dry_base);
  for (const auto& [token, length] : repeats) {
    const bool is_breaker =
        options.texts != nullptr && last_breaker_end(options, options.texts->piece(token, true)) > 0;
    if (is_breaker || std::isinf(logits[token])) continue;
    const double penalty = options.dry_multiplier * same_math::exp(log_base * (length - options.dry_allowed_length));
    logits[token] = static_cast<float>(std::clamp<double>(logits[token] - penalty, -kLargest, kLargest));
  }
}

}  // namespace quern
