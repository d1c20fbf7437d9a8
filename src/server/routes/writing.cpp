#include "server/routes/writing.h"

#include <ctime>

#include "base/same_math.h"
#include "text/utf8.h"

namespace quern::server {
namespace {

// A token may hold part of a character. `bytes` has all of it.
Json token_json(const Tokenizer& tokenizer, Logprob logprobs, bool plain) {
  const std::string_view piece = tokenizer.piece(logprobs.token, true);
  return {{"id", logprobs.token},
          {"token", piece.substr(0, valid_utf8_length(piece))},
          {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())},
          {plain ? "prob" : "logprob", plain ? same_math::exp(logprobs.logprob) : logprobs.logprob}};
}

}  // namespace

Json make_envelope(const ServerContext& server, std::string_view id_prefix, std::string_view object) {
  return {{"id", make_id(id_prefix)},
          {"object", object},
          {"created", server.options.now.value_or(std::time(nullptr))},
          {"model", server.options.name},
          {"system_fingerprint", server.options.fingerprint}};
}

Json usage_json(std::span<const Reply> replies, int choices) {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t generated = 0;
  for (size_t i = 0; i < replies.size(); ++i) {
    generated += replies[i].generated_tokens();
    if (i % choices != 0) continue;
    prompt += replies[i].prompt_tokens;
    cached += replies[i].cached_tokens;
  }
  return {{"prompt_tokens", prompt},
          {"completion_tokens", generated},
          {"total_tokens", prompt + generated},
          {"prompt_tokens_details", {{"cached_tokens", cached}}}};
}

Json timings_json(const Reply& reply) {
  Json timings = {{"cache_n", reply.cached_tokens}};
  const auto add = [&timings](const std::string& phase, int tokens, int timed, double seconds) {
    const bool measured = timed > 0 && seconds > 0;
    timings[phase + "_n"] = tokens;
    timings[phase + "_ms"] = 1000 * seconds;
    timings[phase + "_per_token_ms"] = measured ? 1000 * seconds / timed : 0.0;
    timings[phase + "_per_second"] = measured ? timed / seconds : 0.0;
  };
  const int computed = reply.done_tokens.value_or(reply.prompt_tokens) - reply.cached_tokens;
  add("prompt", computed, computed, reply.prompt_seconds);
  // The first token comes with the prompt's last step.
  add("predicted", reply.generated_tokens(), reply.generated_tokens() - 1, reply.generation_seconds);
  if (reply.drafted_tokens > 0) {
    timings["draft_n"] = reply.drafted_tokens;
    timings["draft_n_accepted"] = reply.accepted_tokens;
  }
  return timings;
}

Json progress_json(const Reply& reply) {
  Json members = Json::object();
  if (reply.has_interim_times) members["timings"] = timings_json(reply);
  if (reply.done_tokens) {
    members["prompt_progress"] = {{"total", reply.prompt_tokens},
                                  {"cache", reply.cached_tokens},
                                  {"processed", *reply.done_tokens},
                                  {"time_ms", static_cast<int64_t>(1000 * reply.prompt_seconds)}};
  }
  return members;
}

const char* finish_reason(const Reply& reply) {
  return reply.cut_off() ? "length" : reply.output.calls() > 0 ? "tool_calls" : "stop";
}

std::string token_count_text(size_t tokens) {
  return to_text({{"object", "response.input_tokens"}, {"input_tokens", tokens}});
}

std::string closing_events(Json envelope, std::span<const Reply> replies, int choices, bool include_usage) {
  envelope["choices"] = Json::array();
  envelope["usage"] = usage_json(replies, choices);
  envelope["timings"] = timings_json(replies[0]);
  return (include_usage ? data_event(envelope) : "") + "data: [DONE]\n\n";
}

Json logprobs_json(const Tokenizer& tokenizer, std::span<const TokenLogprobs> logprobs) {
  Json list = Json::array();
  for (const TokenLogprobs& each : logprobs) {
    Json entry = token_json(tokenizer, each.chosen, each.after_sampling);
    Json& top_k = entry[each.after_sampling ? "top_probs" : "top_logprobs"] = Json::array();
    for (const Logprob other : each.top_k) top_k.push_back(token_json(tokenizer, other, each.after_sampling));
    list.push_back(std::move(entry));
  }
  return list;
}

}  // namespace quern::server
