#include "runtime/generation.h"

#include "base/json_field.h"
#include "runtime/grammar_mask.h"

namespace quern {

void GenerationRequest::set_chat(RenderedChat chat) {
  prompts.assign(1, {std::move(chat.tokens), std::move(chat.boundaries), std::move(chat.tiles)});
  format = std::move(chat.format);
  grammar = std::move(chat.grammar);
  rules = std::move(chat.rules);
  // A grammar has matched that space, so it is part of the text.
  starts_message = !format.continues && !grammar;
}

bool GenerationJob::advance() {
  active_.remove_if([](const Choice& choice) { return choice.ended && !choice.in_engine; });
  for (Choice& choice : active_) {
    if (!choice.in_engine) run(choice);
  }
  const int replies = std::ssize(request_.prompts) * request_.choices;
  while (started_ < replies && has_room()) run(start(started_++));
  return !active_.empty();
}

GenerationJob::Choice& GenerationJob::start(int index) {
  const std::vector<Token>& prompt = prompt_of(index).tokens;
  Choice& choice = active_.emplace_back(Choice{.index = index,
                                               .history = prompt,
                                               .parser = ReplyParser(request_.format, request_.stops),
                                               .lines = LineWatcher(request_.line_limits)});
  choice.summary.prompt_tokens = std::ssize(prompt);
  if (request_.grammar || !request_.rules.empty()) {
    choice.mask = make_grammar_mask(with_field("grammar", [this] {
      return ReplyGuard(request_.format, request_.grammar, request_.rules, tokenizer_, vocabulary_);
    }));
  }
  return choice;
}

// A draw depends only on the seed and the position, so a reply that resumes after a pause is the same.
void GenerationJob::run(Choice& choice) {
  Request request{.prompt = choice.history, .sampling = request_.sampling, .mask = choice.mask};
  request.sampling.seed += choice.index % request_.choices;
  request.sampler_state = choice.sampler_state;
  request.boundaries = prompt_of(choice.index).boundaries;
  request.tiles = prompt_of(choice.index).tiles;
  request.max_tokens = request_.max_tokens < 0 ? -1 : request_.max_tokens - choice.generated();
  if (!request_.use_cache && !choice.resumed) request.reuse_limit = 0;
  if (request_.top_logprobs) {
    request.top_logprobs = *request_.top_logprobs;
    request.on_logprobs = [this, &choice](TokenLogprobs logprobs) {
      if (!tokenizer_.ends_generation(logprobs.chosen.token)) choice.unsent.logprobs.push_back(std::move(logprobs));
    };
  }
  if (request_.prompt_logprobs && !choice.resumed) {
    request.on_prompt_logprobs = [this, &choice](TokenLogprobs logprobs) {
      choice.unsent.logprobs.push_back(std::move(logprobs));
      send(choice);
    };
  }
  if (!choice.resumed)
    request.on_progress = [this, &choice](int cached, int done) { on_progress(choice, cached, done); };
  request.on_token = [this, &choice](Token token) { return on_token(choice, token); };
  request.on_finish = [this, &choice](const Outcome& outcome) { on_finish(choice, outcome); };
  submit(std::move(request));
  choice.in_engine = true;
}

void GenerationJob::on_progress(Choice& choice, int cached, int done) {
  choice.summary.cached_tokens = cached;
  if (!request_.report_progress) return;
  const double seconds = done > cached ? steady_seconds() - choice.start_time : 0;
  GenerationEvent event = {.index = choice.index, .so_far = choice.summary, .done_tokens = done};
  event.so_far->prompt_seconds = seconds;
  emit(channel_, std::move(event));
}

// Detokenizing stays on the engine thread, since a stop string or a call decides whether there is another step.
bool GenerationJob::on_token(Choice& choice, Token token) {
  const bool first = !choice.first_token_time;
  if (first) choice.first_token_time = steady_seconds();
  choice.history.push_back(token);
  choice.unsent.tokens.push_back(token);
  if (tokenizer_.ends_generation(token)) {
    end(choice, FinishReason::kEndOfText);
    return false;
  }

  std::string text(tokenizer_.piece(token, request_.show_control));
  const bool is_hidden = text.empty();
  if (first && request_.starts_message && !tokenizer_.is_control(token)) text = tokenizer_.decode({&token, 1});
  text.resize(choice.lines.push(text, steady_seconds() - *choice.first_token_time).size());
  add_parts(choice, is_hidden ? choice.parser.push(tokenizer_, token) : choice.parser.push(text));
  if (choice.parser.stop()) {
    end(choice, FinishReason::kStopString);
  } else if (request_.single_call && choice.has_call) {
    end(choice, FinishReason::kEndOfText);
  } else if (choice.generated() == request_.max_tokens || choice.lines.reached()) {
    end(choice, FinishReason::kLength);
  } else if (std::ssize(choice.history) > engine_.capacity().context) {
    end(choice, FinishReason::kContextFull);
  } else if (!choice.unsent.parts.empty()) {
    send(choice);
  }
  return !choice.ended && !paused();
}

void GenerationJob::on_finish(Choice& choice, const Outcome& outcome) {
  ReplySummary& summary = choice.summary;
  choice.in_engine = false;
  if (!std::exchange(choice.resumed, true)) summary.cached_tokens = outcome.cached_tokens;
  summary.drafted_tokens += outcome.drafted_tokens;
  summary.accepted_tokens += outcome.accepted_tokens;
  if (!choice.ended && (outcome.finish == Finish::kStopped || outcome.finish == Finish::kFailed)) return;
  if (!choice.ended)
    end(choice, outcome.finish == Finish::kCancelled ? FinishReason::kCancelled : FinishReason::kLength);

  choice.update_times();
  if (summary.finish_reason != FinishReason::kCancelled) {
    metrics_.count_prompt(summary.prompt_tokens, summary.cached_tokens, summary.prompt_seconds);
    metrics_.generation_seconds += summary.generation_seconds;
    metrics_.longest_sequence = std::max<int64_t>(metrics_.longest_sequence, std::ssize(choice.history));
  }
  send(choice, summary);
}

void GenerationJob::add_parts(Choice& choice, std::vector<ReplyDelta> parts) {
  for (ReplyDelta& part : parts) {
    if (request_.single_call && choice.has_call) return;
    if (part.kind == ReplyDelta::Kind::kCallStart) {
      if (part.call.id.empty()) part.call.id = make_id("call_");
      choice.call_id = part.call.id;
    } else if (part.kind == ReplyDelta::Kind::kCall) {
      choice.has_call = true;
      // An id that the model writes after the arguments comes too late for a stream.
      if (part.call.id.empty() || request_.stream_calls) part.call.id = choice.call_id;
    }
    const bool is_partial = part.kind == ReplyDelta::Kind::kCallStart || part.kind == ReplyDelta::Kind::kArguments;
    if (is_partial && !request_.stream_calls) continue;
    if (part.kind == ReplyDelta::Kind::kReasoning) choice.summary.reasoning_tokens = choice.generated();
    choice.unsent.add(part);
  }
}

void GenerationJob::end(Choice& choice, FinishReason reason) {
  choice.ended = true;
  add_parts(choice, choice.parser.finish());
  const std::optional<std::string_view> stop = choice.parser.stop();
  choice.summary.finish_reason = stop ? FinishReason::kStopString : reason;
  choice.summary.stop = stop.value_or("");
}

void GenerationJob::send(Choice& choice, std::optional<ReplySummary> summary) {
  const int64_t weight = 1 + std::ssize(choice.unsent.logprobs) * request_.top_logprobs.value_or(0);
  GenerationEvent event = {choice.index, std::exchange(choice.unsent, {}), std::move(summary)};
  if (request_.report_timings && !event.summary) {
    choice.update_times();
    event.so_far = choice.summary;
  }
  emit(channel_, std::move(event), weight);
}

}  // namespace quern
