#include "cli/reply.h"

#include "base/error.h"
#include "cli/console.h"
#include "cli/measure/stopwatch.h"
#include "text/reply_stream.h"

namespace quern::cli {
namespace {

void note_speed(int prompt_tokens, const Outcome& outcome, double prompt_seconds, double all_seconds) {
  if (outcome.generated_tokens == 0) return;
  // The first token of the reply comes with the prompt's last step.
  const int decoded = outcome.generated_tokens - 1;
  const std::string drafts = outcome.drafted_tokens > 0 ? fmt::format("; drafts: {} of {} tokens right",
                                                                      outcome.accepted_tokens, outcome.drafted_tokens)
                                                        : "";
  note(fmt::format("[prompt: {} tokens, {} cached, {:.1f} tok/s; reply: {} tokens{}{}]", prompt_tokens,
                   outcome.cached_tokens, (prompt_tokens - outcome.cached_tokens) / prompt_seconds,
                   outcome.generated_tokens,
                   decoded > 0 ? fmt::format(", {:.1f} tok/s", decoded / (all_seconds - prompt_seconds)) : "", drafts));
}

}  // namespace

Reply stream_reply(Model& model, std::vector<Token> prompt, const ReplyOptions& options, ReplyKind kind) {
  const Tokenizer& tokenizer = model.tokenizer();
  const int prompt_tokens = std::ssize(prompt);
  Reply reply;
  ReplyStream stream(options.stops);
  const auto show = [&reply](const std::string& text) {
    print(text);
    reply.text += text;
  };

  const Stopwatch clock;
  std::optional<double> prompt_seconds;
  Outcome outcome;
  Request request{.prompt = std::move(prompt), .max_tokens = options.max_tokens, .sampling = options.sampling};
  if (options.constraint) constrain(request, *options.constraint, model.program().vocabulary());
  const bool drops_space = kind == ReplyKind::kMessage && !options.constraint;
  request.on_token = [&](Token token) {
    const bool first = !prompt_seconds;
    if (first) prompt_seconds = clock.seconds();
    if (tokenizer.ends_generation(token)) {
      if (options.show_control) {
        show(stream.flush());
        print(tokenizer.piece(token, true));
      }
      return false;
    }
    show(first && drops_space ? stream.push(tokenizer.decode({&token, 1}, options.show_control))
                              : stream.push(tokenizer.piece(token, options.show_control)));
    return !stream.stopped();
  };
  request.on_finish = [&outcome](const Outcome& result) { outcome = result; };

  const Interrupt interrupt;
  const RequestId id = model.engine().submit(std::move(request));
  while (model.engine().step()) {
    if (interrupt.raised()) model.engine().cancel(id);
  }
  const double all_seconds = clock.seconds();
  show(stream.flush());
  print("\n");

  reply.finish = outcome.finish;
  if (reply.finish == Finish::kContextFull) {
    print_stderr(fmt::format("[the reply stops here because the context of {} tokens is full]\n", model.context()));
  }
  if (options.show_speed) note_speed(prompt_tokens, outcome, prompt_seconds.value_or(all_seconds), all_seconds);
  return reply;
}

}  // namespace quern::cli
