#include "server/tasks/generation.h"

#include <algorithm>
#include <list>

#include "server/json.h"
#include "text/reply_stream.h"
#include "text/tokenizer/tokenizer.h"

namespace quern::server {
namespace {

using Clock = std::chrono::steady_clock;

// What these take at the most, which is when the response has been built as JSON.
constexpr int64_t kBytesPerPromptToken = 16;
constexpr int64_t kBytesPerToken = 128;
constexpr int64_t kBytesPerOdds = 1024;
constexpr int64_t kBytesPerStopByte = 10;
constexpr size_t kOddsOfOneCharacter = 4;

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

// A reply in the making. It outlives a request to the engine, since a paused reply goes on in a new one.
struct Choice {
  int index;
  std::vector<Token> history;  // the prompt, then the reply
  ReplyStream stream;
  ReplyParser parser;
  std::optional<Sampler> sampler;  // only while it runs, since it may hold a row of logits
  std::optional<GrammarMatcher> matcher;
  GenerationOutput update;
  Clock::time_point started = Clock::now();
  std::optional<Clock::time_point> first_token;
  bool in_engine = false;
  bool resumed = false;
  bool ended = false;
};

class GenerationTask final : public Task {
 public:
  GenerationTask(GenerationRequest generation, std::unique_ptr<ReplyWriter> writer, const Tokenizer& tokenizer,
                 const GrammarVocabulary& vocabulary)
      : generation_(std::move(generation)),
        writer_(std::move(writer)),
        tokenizer_(tokenizer),
        vocabulary_(vocabulary),
        replies_(generation_.prompts.size() * generation_.choices) {
    for (size_t i = 0; i < replies_.size(); ++i) replies_[i].prompt_tokens = std::ssize(prompt_of(i).tokens);
  }

 private:
  const Prompt& prompt_of(int index) const { return generation_.prompts[index / generation_.choices]; }

  int64_t initial_bytes(int sequences) const override {
    int64_t each = std::ssize(generation_.sampling.logit_bias) * 16;
    for (const std::string& stop : generation_.stops) each += kBytesPerStopByte * std::ssize(stop);
    // Only the choices that are running have their own copies of these.
    int64_t bytes = each * std::min<int64_t>(std::ssize(replies_), sequences);
    for (const Reply& reply : replies_) bytes += kBytesPerPromptToken * reply.prompt_tokens;
    return bytes;
  }

  bool advance() override {
    if (begun_ == 0 && generation_.stream) {
      open_events();
      exchange().write(writer_->open(replies_));
    }
    active_.remove_if([](const Choice& choice) { return choice.ended && !choice.in_engine; });
    if (active_.empty() && begun_ == std::ssize(replies_)) {
      answer();
      return false;
    }
    if (must_pause()) return true;
    for (Choice& choice : active_) {
      if (!choice.in_engine) run(choice);
    }
    while (begun_ < std::ssize(replies_) && has_room()) run(begin(begun_++));
    return true;
  }

  void answer() {
    if (!generation_.stream) return exchange().send({.body = to_text(writer_->whole(replies_))});
    exchange().write(writer_->close(replies_));
    exchange().close_events();
  }

  Choice& begin(int index) {
    return active_.emplace_back(
        Choice{index, prompt_of(index).tokens, ReplyStream(generation_.stops), ReplyParser(generation_.format)});
  }

  // A draw depends only on the seed and the position, so a reply that goes on after a pause is the same.
  void run(Choice& choice) {
    const Reply& reply = replies_[choice.index];
    Request request{.prompt = choice.history};
    request.sampling = sampling_of(choice);
    request.boundaries = prompt_of(choice.index).boundaries;
    request.max_tokens = generation_.max_tokens < 0 ? -1 : generation_.max_tokens - reply.generated_tokens();
    if (!generation_.use_cache && !choice.resumed) request.reuse_limit = 0;
    if (generation_.prompt_logprobs && !choice.resumed) {
      request.prompt_outputs = reply.prompt_tokens;
      request.on_logits = [this, &choice](int position, std::span<const float> logits) {
        if (position + 1 < replies_[choice.index].prompt_tokens)
          add_logprobs(choice, logits, choice.history[position + 1]);
      };
    }
    if (generation_.grammar || generation_.top_logprobs)
      request.choose = [this, &choice](std::span<const float> logits) { return choose(choice, logits); };
    request.on_token = [this, &choice](Token token) { return take(choice, token); };
    request.on_finish = [this, &choice](const Outcome& outcome) { leave_engine(choice, outcome); };
    submit(std::move(request));
    choice.in_engine = true;
  }

  void add_logprobs(Choice& choice, std::span<const float> logits, Token token) {
    // A stream's odds are dropped once they are written, which for a prompt or a tool call is all at once.
    if (!generation_.stream || choice.update.logprobs.size() >= kOddsOfOneCharacter) {
      hold_more(kBytesPerOdds * (*generation_.top_logprobs + 1));
    }
    choice.update.logprobs.push_back(TokenLogprobs::of(logits, token, *generation_.top_logprobs));
  }

  SamplingOptions sampling_of(const Choice& choice) const {
    SamplingOptions sampling = generation_.sampling;
    sampling.seed += choice.index % generation_.choices;
    return sampling;
  }

  Token choose(Choice& choice, std::span<const float> logits) {
    if (!choice.sampler) choice.sampler.emplace(sampling_of(choice), std::ssize(logits));
    const Token token =
        generation_.grammar ? choose_by_grammar(choice, logits) : choice.sampler->sample(logits, choice.history);
    if (generation_.top_logprobs && !tokenizer_.ends_generation(token)) add_logprobs(choice, logits, token);
    return token;
  }

  Token choose_by_grammar(Choice& choice, std::span<const float> logits) {
    if (!choice.matcher) choice.matcher.emplace(*generation_.grammar, vocabulary_);
    if (generation_.sampling.temperature <= 0) {
      // The likeliest token is mostly allowed, and then the mask would change nothing.
      const Token token = choice.sampler->sample(logits, choice.history);
      if (choice.matcher->allows(token)) return token;
    }
    thread_local std::vector<float> masked;
    masked.assign(logits.begin(), logits.end());
    choice.matcher->mask(masked);
    return choice.sampler->sample(masked, choice.history);
  }

  // Returns whether the engine should go on.
  bool take(Choice& choice, Token token) {
    Reply& reply = replies_[choice.index];
    const bool first = !choice.first_token;
    if (first) choice.first_token = Clock::now();
    hold_more(kBytesPerToken);
    choice.history.push_back(token);
    choice.update.tokens.push_back(token);
    reply.output.tokens.push_back(token);
    if (tokenizer_.ends_generation(token)) return end(choice, FinishReason::kEndOfText);
    if (choice.matcher) choice.matcher->accept(token);

    const bool trimmed = first && generation_.starts_message && !tokenizer_.is_control(token);
    const std::string text = trimmed ? choice.stream.push(tokenizer_.decode({&token, 1}))
                                     : choice.stream.push(generation_.format.piece(tokenizer_, token));
    add_parts(choice, choice.parser.push(text));
    if (choice.stream.stopped()) {
      reply.stop = *choice.stream.stop();
      return end(choice, FinishReason::kStopString);
    }
    if (generation_.single_call && reply.output.calls() > 0) return end(choice, FinishReason::kEndOfText);
    if (reply.generated_tokens() == generation_.max_tokens) return end(choice, FinishReason::kLength);
    if (std::ssize(choice.history) > context()) return end(choice, FinishReason::kContextFull);
    if (!choice.update.parts.empty()) report(choice);
    return !must_pause();
  }

  void add_parts(Choice& choice, std::vector<ReplyDelta> parts) {
    GenerationOutput& output = replies_[choice.index].output;
    for (ReplyDelta& part : parts) {
      if (generation_.single_call && output.calls() > 0) return;
      if (part.kind == ReplyDelta::Kind::kCall && part.call.id.empty()) part.call.id = make_id("call_");
      if (part.kind == ReplyDelta::Kind::kReasoning)
        replies_[choice.index].reasoning_tokens = std::ssize(output.tokens);
      output.add(part);
      choice.update.add(part);
    }
  }

  void report(Choice& choice) {
    Reply& reply = replies_[choice.index];
    GenerationOutput update = std::exchange(choice.update, {});
    if (!generation_.stream) {
      std::ranges::move(update.logprobs, std::back_inserter(reply.output.logprobs));
    } else if (!update.parts.empty() || !update.logprobs.empty() || !update.tokens.empty()) {
      exchange().write(writer_->progress(choice.index, reply, update));
    }
  }

  bool end(Choice& choice, FinishReason finish_reason) {
    choice.ended = true;
    replies_[choice.index].finish_reason = finish_reason;
    add_parts(choice, choice.parser.push(choice.stream.flush()));
    add_parts(choice, choice.parser.finish());
    report(choice);
    return false;
  }

  void leave_engine(Choice& choice, const Outcome& outcome) {
    Reply& reply = replies_[choice.index];
    choice.in_engine = false;
    choice.sampler.reset();
    if (!std::exchange(choice.resumed, true)) reply.cached_tokens = outcome.cached_tokens;
    reply.drafted_tokens += outcome.drafted_tokens;
    reply.accepted_tokens += outcome.accepted_tokens;
    if (!choice.ended && outcome.finish == Finish::kStopped) return;
    if (!choice.ended)
      end(choice, outcome.finish == Finish::kContextFull ? FinishReason::kContextFull : FinishReason::kLength);

    const Clock::time_point now = Clock::now();
    reply.prompt_seconds = seconds_between(choice.started, choice.first_token.value_or(now));
    reply.generation_seconds = seconds_between(choice.first_token.value_or(now), now);
    metrics().count_prompt(reply.prompt_tokens, reply.cached_tokens, reply.prompt_seconds);
    metrics().generation_seconds += reply.generation_seconds;
    metrics().longest_sequence = std::max<int64_t>(metrics().longest_sequence, std::ssize(choice.history));
    if (generation_.stream) exchange().write(writer_->finish(choice.index, reply));
  }

  GenerationRequest generation_;
  std::unique_ptr<ReplyWriter> writer_;
  const Tokenizer& tokenizer_;
  const GrammarVocabulary& vocabulary_;
  std::vector<Reply> replies_;
  std::list<Choice> active_;
  int begun_ = 0;
};

}  // namespace

std::shared_ptr<Task> make_generation_task(GenerationRequest generation, std::unique_ptr<ReplyWriter> writer,
                                           const Tokenizer& tokenizer, const GrammarVocabulary& vocabulary) {
  return std::make_shared<GenerationTask>(std::move(generation), std::move(writer), tokenizer, vocabulary);
}

}  // namespace quern::server
