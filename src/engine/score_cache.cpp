#include "engine/score_cache.h"

#include <algorithm>

namespace quern {
namespace {

// A search reads every entry.
constexpr int kMaxEntries = 256;
constexpr int64_t kMaxEntryBytes = ScoreCache::kMaxBytes / 8;

int64_t score_bytes(int top_logprobs) {
  constexpr int64_t kAllocationBytes = 24;
  return sizeof(TokenLogprobs) + kAllocationBytes + top_logprobs * sizeof(Logprob);
}

}  // namespace

int ScoreCache::most_scores(int top_logprobs) { return kMaxEntryBytes / score_bytes(top_logprobs); }

std::span<const TokenLogprobs> ScoreCache::find(const Owner& owner, int top_logprobs,
                                                std::span<const Token> tokens) const {
  std::span<const TokenLogprobs> best;
  for (const Entry& entry : entries_) {
    if (entry.owner != owner || entry.top_logprobs != top_logprobs || entry.first != tokens[0]) continue;
    const auto token_of = [](const TokenLogprobs& score) { return score.chosen.token; };
    const auto end = std::ranges::mismatch(entry.scores, tokens.subspan(1), {}, token_of).in1;
    if (end - entry.scores.begin() > std::ssize(best)) best = {entry.scores.begin(), end};
  }
  return best;
}

void ScoreCache::keep(const Owner& owner, int top_logprobs, Token first, std::vector<TokenLogprobs> scores) {
  scores.shrink_to_fit();
  entries_.push_front({owner, top_logprobs, first, std::move(scores)});
  int count = 0;
  int64_t bytes = 0;
  entries_.remove_if([&](const Entry& entry) {
    bytes += std::ssize(entry.scores) * score_bytes(entry.top_logprobs);
    return ++count > kMaxEntries || bytes > kMaxBytes;
  });
}

}  // namespace quern
