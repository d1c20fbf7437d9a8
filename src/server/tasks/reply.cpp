#include "server/tasks/reply.h"

#include <algorithm>
#include <random>

#include "base/same_math.h"

namespace quern::server {

TokenLogprobs TokenLogprobs::of(std::span<const float> logits, Token token, int top_logprobs) {
  constexpr double kNegligible = -30;  // a million such tokens weigh 1e-7 together
  const double best = *std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += logit - best > kNegligible ? same_math::exp(logit - best) : 0;
  const double shift = best + same_math::log(total);

  TokenLogprobs logprobs{{token, static_cast<float>(logits[token] - shift)}};
  std::vector<Logprob>& list = logprobs.top_k;
  for (Token each = 0; top_logprobs > 0 && each < std::ssize(logits); ++each) {
    const auto value = static_cast<float>(logits[each] - shift);
    if (std::ssize(list) == top_logprobs) {
      if (value <= list.back().logprob) continue;
      list.pop_back();
    }
    list.insert(std::ranges::upper_bound(list, value, std::greater(), &Logprob::logprob), {each, value});
  }
  return logprobs;
}

void GenerationOutput::add(const ReplyDelta& part) {
  if (!parts.empty() && parts.back().kind == part.kind && part.kind != ReplyDelta::Kind::kCall) {
    parts.back().text += part.text;
  } else {
    parts.push_back(part);
  }
}

std::string GenerationOutput::text(ReplyDelta::Kind kind) const {
  std::string joined;
  for (const ReplyDelta& part : parts) {
    if (part.kind == kind) joined += part.text;
  }
  return joined;
}

int GenerationOutput::calls() const { return std::ranges::count(parts, ReplyDelta::Kind::kCall, &ReplyDelta::kind); }

std::string make_id(std::string_view prefix) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 | std::random_device()());
  std::string id(prefix);
  for (int i = 0; i < 24; ++i) id += kLetters[random() % kLetters.size()];
  return id;
}

}  // namespace quern::server
