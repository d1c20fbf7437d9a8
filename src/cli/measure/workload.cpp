#include "cli/measure/workload.h"

#include "base/error.h"
#include "base/stopwatch.h"

namespace quern::cli {

std::vector<Token> Workload::extended(std::vector<Token> start, int count) {
  for (int i = 0; i < count; ++i) start.push_back(next_token());
  return start;
}

double Workload::time(const std::vector<std::vector<Token>>& prompts, int cached, int decodes) {
  int min_cached = cached;
  for (const std::vector<Token>& prompt : prompts) {
    // The last token that is chosen is not run.
    Request request{.prompt = prompt, .max_tokens = decodes + 1, .reuse_limit = cached};
    // An even draw among the top k costs what real sampling does, and keeps a model from repeating itself.
    request.sampling = {.top_p = 1, .min_p = 0, .temperature = 1e9F, .seed = random_()};
    request.on_finish = [&](const Outcome& outcome) { min_cached = std::min(min_cached, outcome.cached_tokens); };
    model_.engine().submit(std::move(request));
  }
  model_.backend().take_profile();
  const double seconds = seconds_of([&] { model_.engine().run(); });
  if (min_cached < cached) {
    fail("the engine kept only {} of {} earlier tokens, so the time would be wrong", min_cached, cached);
  }
  return seconds;
}

void Workload::prefill(const std::vector<Token>& tokens) {
  if (tokens.empty()) return;
  model_.engine().submit({.prompt = tokens, .max_tokens = 0, .cache_reply = false});
  model_.engine().run();
}

}  // namespace quern::cli
