#pragma once

#include <list>
#include <span>
#include <vector>

#include "engine/logprobs.h"
#include "engine/owner.h"

namespace quern {

// The logprobs of the prompts that were scored last. The prefix cache holds no logits, so without these a prompt that
// is to be scored could reuse nothing. Score i is that of a prompt's token i + 1.
class ScoreCache {
 public:
  static constexpr int64_t kMaxBytes = 32 << 20;

  // How many scores of one prompt may be kept, with this many alternatives each.
  static int most_scores(int top_logprobs);

  // Those of the longest start of `tokens` that it knows. They are valid until the next `keep`.
  std::span<const TokenLogprobs> find(const Owner& owner, int top_logprobs, std::span<const Token> tokens) const;
  void keep(const Owner& owner, int top_logprobs, Token first, std::vector<TokenLogprobs> scores);
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    Owner owner;
    int top_logprobs;
    Token first;
    std::vector<TokenLogprobs> scores;
  };

  std::list<Entry> entries_;  // newest first
};

}  // namespace quern
