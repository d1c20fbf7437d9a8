#include "runtime/reply.h"

#include <algorithm>
#include <random>

namespace quern {

void GenerationOutput::add(const ReplyDelta& part) {
  if (!parts.empty() && parts.back().kind == part.kind && !part.text.empty()) {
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

void Reply::add(const GenerationEvent& event, bool keep_logprobs) {
  const auto& [parts, tokens, logprobs] = event.output;
  for (const ReplyDelta& part : parts) output.add(part);
  output.tokens.insert(output.tokens.end(), tokens.begin(), tokens.end());
  if (keep_logprobs) output.logprobs.insert(output.logprobs.end(), logprobs.begin(), logprobs.end());
  done_tokens = event.done_tokens;
  has_interim_times = event.so_far.has_value();
  if (event.so_far) static_cast<ReplySummary&>(*this) = *event.so_far;
  if (event.summary) static_cast<ReplySummary&>(*this) = *event.summary;
}

std::string make_id(std::string_view prefix) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 | std::random_device()());
  std::string id(prefix);
  for (int i = 0; i < 24; ++i) id += kLetters[random() % kLetters.size()];
  return id;
}

}  // namespace quern
