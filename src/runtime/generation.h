// The generation loop: from prompts to text, reasoning, tool calls and usage, in no API's terms.
#pragma once

#include <list>

#include "runtime/job.h"
#include "runtime/line_limits.h"
#include "runtime/prompt_pictures.h"
#include "runtime/reply.h"

namespace quern {

struct Prompt {
  std::vector<Token> tokens;
  std::vector<int> boundaries;
  std::vector<PromptTile> tiles;
};

struct GenerationRequest {
  std::vector<Prompt> prompts;
  int choices = 1;  // for each prompt; choice i adds i to the seed
  int max_tokens = -1;
  SamplingOptions sampling;
  bool ignore_eos = false;  // bans the tokens that end a reply, unless there is a grammar
  std::vector<std::string> stops;
  std::optional<Grammar> grammar;
  std::optional<int> top_logprobs;  // if set, each token's logprob is reported, with this many alternatives
  bool prompt_logprobs = false;     // and so are those of the prompt's tokens but the first
  bool use_cache = true;
  bool show_control = false;  // control tokens are part of the text
  LineLimits line_limits;
  bool report_progress = false;  // events tell how much of a prompt is done
  bool report_timings = false;   // every event has the summary so far

  ReplyFormat format;
  ReplyRules rules;
  bool stream_calls = false;    // calls also come in parts, and not only whole
  bool starts_message = false;  // the space that SentencePiece puts before a text is dropped
  bool single_call = false;     // the reply ends with its first tool call

  // Takes the prompt, the reply's format and what binds it from a rendered conversation.
  void set_chat(RenderedChat chat);
};

class GenerationJob final : public Job {
 public:
  // `vocabulary` is needed only with a grammar, for the reply or for calls. It and `tokenizer` must outlive the job.
  GenerationJob(Engine& engine, Metrics& metrics, JobOptions options,
                const std::shared_ptr<EventChannel<GenerationEvent>>& channel, GenerationRequest request,
                const Tokenizer& tokenizer, const GrammarVocabulary* vocabulary)
      : Job(engine, metrics, std::move(options), channel),
        channel_(*channel),
        request_(std::move(request)),
        tokenizer_(tokenizer),
        vocabulary_(vocabulary) {}

 private:
  // One reply in progress. It outlives an engine request, since a paused reply resumes in a new one.
  struct Choice {
    int index;
    std::vector<Token> history;  // the prompt, then the reply
    ReplyParser parser;
    ReplySummary summary;
    std::shared_ptr<LogitMask> mask;
    std::shared_ptr<SamplerState> sampler_state = std::make_shared<SamplerState>();
    LineWatcher lines;
    GenerationOutput unsent;
    double start_time = steady_seconds();
    std::optional<double> first_token_time;
    std::string call_id;  // of the call that is being written
    bool has_call = false;
    bool in_engine = false;
    bool resumed = false;
    bool ended = false;

    int generated() const { return static_cast<int>(history.size()) - summary.prompt_tokens; }
    void update_times() {
      const double now = steady_seconds();
      summary.prompt_seconds = first_token_time.value_or(now) - start_time;
      summary.generation_seconds = now - first_token_time.value_or(now);
    }
  };

  const Prompt& prompt_of(int index) const { return request_.prompts[index / request_.choices]; }
  bool advance() override;
  Choice& start(int index);
  void run(Choice& choice);
  void on_progress(Choice& choice, int cached, int done);
  bool on_token(Choice& choice, Token token);
  void on_finish(Choice& choice, const Outcome& outcome);
  void add_parts(Choice& choice, std::vector<ReplyDelta> parts);
  void end(Choice& choice, FinishReason reason);
  void send(Choice& choice, std::optional<ReplySummary> summary = std::nullopt);

  EventChannel<GenerationEvent>& channel_;
  GenerationRequest request_;
  const Tokenizer& tokenizer_;
  const GrammarVocabulary* vocabulary_;
  std::list<Choice> active_;
  int started_ = 0;
};

}  // namespace quern
