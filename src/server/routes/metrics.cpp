// Prometheus's text format, under llama-server's names where it has one.
#include <fmt/core.h>

#include <algorithm>
#include "server/routes/routes.h"

namespace quern::server {

std::string describe_metrics(const Metrics& metrics) {
  std::string text;
  const auto add = [&text](std::string_view type, std::string_view name, std::string_view help, double value) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n{0} {3}\n", name, help, type, value);
  };
  const auto ratio = [](double part, double whole) { return whole > 0 ? part / whole : 0; };
  add("counter", "llamacpp:prompt_tokens_total", "Prompt tokens that were computed.", metrics.prompt_tokens);
  add("counter", "llamacpp:prompt_seconds_total", "Time that requests took to their first token.",
      metrics.prompt_seconds);
  add("counter", "llamacpp:tokens_predicted_total", "Tokens generated.", metrics.generated_tokens);
  add("counter", "llamacpp:tokens_predicted_seconds_total", "Time that requests took after their first token.",
      metrics.generation_seconds);
  add("counter", "llamacpp:n_decode_total", "Steps of the engine.", metrics.steps);
  add("counter", "llamacpp:n_tokens_max", "Tokens in the longest sequence so far.", metrics.longest_sequence);
  add("gauge", "llamacpp:prompt_tokens_seconds", "Computed prompt tokens a second, for the average request.",
      ratio(metrics.prompt_tokens, metrics.prompt_seconds));
  add("gauge", "llamacpp:predicted_tokens_seconds", "Generated tokens a second, for the average request.",
      ratio(metrics.generated_tokens, metrics.generation_seconds));
  add("gauge", "llamacpp:requests_processing", "Sequences that are running.", metrics.running);
  add("gauge", "llamacpp:requests_deferred", "Sequences that wait for a place or for pages.", metrics.waiting);
  add("gauge", "llamacpp:n_busy_slots_per_decode", "Running sequences in the average step.",
      ratio(metrics.sequence_steps, metrics.steps));
  add("gauge", "llamacpp:kv_cache_tokens", "Positions that running sequences hold.", metrics.tokens_in_use);
  // Routers and llm-d look for vLLM's names.
  add("gauge", "vllm:num_requests_running", "Sequences that are running.", metrics.running);
  add("gauge", "vllm:num_requests_waiting", "Sequences that wait for a place or for pages.", metrics.waiting);
  for (const char* name : {"llamacpp:kv_cache_usage_ratio", "vllm:kv_cache_usage_perc"}) {
    add("gauge", name, "The share of the pool that running sequences hold, from 0 to 1.",
        std::min(ratio(metrics.tokens_in_use, metrics.pool_tokens), 1.0));
  }
  for (const char* name : {"llamacpp:prompt_tokens_cached_total", "quern:prompt_tokens_cached_total"})
    add("counter", name, "Prompt tokens taken from the prefix cache.", metrics.cached_tokens);
  add("counter", "llamacpp:spec_decode_num_drafts_total", "Drafts that were checked.", metrics.drafts.drafts);
  add("counter", "llamacpp:spec_decode_num_draft_tokens_total", "Tokens in those drafts.", metrics.drafts.tokens);
  add("counter", "llamacpp:spec_decode_num_accepted_tokens_total", "Drafted tokens that were right.",
      metrics.drafts.accepted_tokens);
  add("counter", "quern:picture_tiles_encoded_total", "Tiles of pictures that were encoded.", metrics.encoded_tiles);
  add("gauge", "quern:cache_bytes", "Bytes of state, in the prefix cache and in running sequences.",
      metrics.cached_bytes);
  add("gauge", "quern:requests_paused", "Requests that wait for their client to read.", metrics.paused);
  return text;
}

}  // namespace quern::server
