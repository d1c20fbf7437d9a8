#include "server/reply_writer.h"

#include "server/json.h"

namespace quern::server {
namespace {

// What these take at the most, which is when the response has been built as JSON.
constexpr int64_t kBytesPerPromptToken = 16;
constexpr int64_t kBytesPerToken = 128;
constexpr int64_t kBytesPerLogprob = 1024;
constexpr int64_t kBytesPerStopByte = 10;
constexpr int64_t kBytesPerBias = 16;

class ReplyResponder final : public Responder {
 public:
  ReplyResponder(Completion completion, std::unique_ptr<ReplyWriter> writer)
      : streams_(completion.stream), request_(std::move(completion)), writer_(std::move(writer)) {
    for (const Prompt& prompt : request_.prompts) {
      for (int i = 0; i < request_.choices; ++i) replies_.emplace_back().prompt_tokens = std::ssize(prompt.tokens);
    }
  }

 private:
  int64_t initial_bytes(int sequences) const override {
    int64_t each = kBytesPerBias * std::ssize(request_.sampling.logit_bias);
    for (const std::string& stop : request_.stops) each += kBytesPerStopByte * std::ssize(stop);
    // Only the choices that are running have their own copies of these.
    int64_t bytes = each * std::min<int64_t>(std::ssize(replies_), sequences);
    for (const Reply& reply : replies_) bytes += kBytesPerPromptToken * reply.prompt_tokens;
    return bytes;
  }

  void submit(Runtime& runtime, JobOptions options) override {
    if (streams_) {
      open_stream(writer_->stream_format());
      exchange().write(writer_->open(replies_));
    }
    events_.emplace(runtime.generate(std::move(request_), std::move(options)));
  }

  bool poll() override {
    while (events_->ready()) {
      if (const std::optional<GenerationEvent> event = events_->next()) {
        take(*event);
      } else if (streams_) {
        exchange().write(writer_->close(replies_));
        exchange().close_stream();
        return true;
      } else {
        exchange().send({.body = to_text(writer_->whole(replies_))});
        return true;
      }
    }
    return false;
  }

  void take(const GenerationEvent& event) {
    const GenerationOutput& update = event.output;
    int64_t bytes = kBytesPerToken * std::ssize(update.tokens);
    // A stream's logprobs are dropped once they are written, but those of a long tool call come all at once.
    constexpr size_t kTokensOfOneCharacter = 4;
    if (!streams_ || update.logprobs.size() > kTokensOfOneCharacter) {
      for (const TokenLogprobs& each : update.logprobs) bytes += kBytesPerLogprob * (1 + std::ssize(each.top_k));
    }
    reserve_more(bytes);
    Reply& reply = replies_[event.index];
    reply.add(event, !streams_);
    if (!streams_) return;
    if (!update.parts.empty() || !update.logprobs.empty() || !update.tokens.empty() || event.done_tokens)
      exchange().write(writer_->progress(event.index, reply, update));
    if (event.summary) exchange().write(writer_->finish(event.index, reply));
  }

  bool streams_;
  GenerationRequest request_;  // until it is submitted
  std::unique_ptr<ReplyWriter> writer_;
  std::vector<Reply> replies_;
  std::optional<Stream<GenerationEvent>> events_;
};

}  // namespace

std::shared_ptr<Responder> make_reply_responder(Completion completion, std::unique_ptr<ReplyWriter> writer) {
  return std::make_shared<ReplyResponder>(std::move(completion), std::move(writer));
}

}  // namespace quern::server
