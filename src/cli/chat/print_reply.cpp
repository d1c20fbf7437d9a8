#include "cli/chat/print_reply.h"

#include <nlohmann/json.hpp>

#include "base/json_parse.h"
#include "base/os/signals.h"
#include "cli/chat/text_printer.h"
#include "cli/console.h"

namespace quern::cli {
namespace {

using Kind = ReplyDelta::Kind;

// Sets reasoning, the answer and each call apart.
class PartPrinter {
 public:
  explicit PartPrinter(bool color) : color_(color), reasoning_(StandardStream::kError, color) {}

  void print(const ReplyDelta& part) {
    if (last_ == Kind::kReasoning && part.kind != Kind::kReasoning) end_reasoning();
    if (last_ != Kind::kReasoning && part.kind == Kind::kReasoning && !color_) print_stderr("[reasoning]\n");
    if (last_ == Kind::kCall || (last_ == Kind::kContent && part.kind == Kind::kCall)) answer_.print("\n");
    last_ = part.kind;
    if (part.kind != Kind::kCall) return (part.kind == Kind::kReasoning ? reasoning_ : answer_).print(part.text);
    // Not wrapped, so that it can be copied.
    const std::string line = fmt::format(R"({{"name":{},"arguments":{}}})", to_text(part.call.name),
                                         to_text(parse_json(part.call.arguments, "a call's arguments")));
    cli::print(is_terminal(StandardStream::kOutput) ? printable(line) : line);
  }

  void finish() {
    if (last_ == Kind::kReasoning) end_reasoning();
    answer_.print("\n");
  }

 private:
  void end_reasoning() {
    reasoning_.print("\n");
    print_stderr(color_ ? "\n" : "[end of reasoning]\n");
  }

  bool color_;
  TextPrinter answer_{StandardStream::kOutput};
  TextPrinter reasoning_;
  std::optional<Kind> last_;
};

void note_speed(const Reply& reply) {
  if (reply.generated_tokens() == 0 || reply.prompt_tokens == 0) return;
  // The first token of the reply comes with the prompt's last step.
  const int decoded = reply.generated_tokens() - 1;
  const std::string drafts = reply.drafted_tokens > 0 ? fmt::format("; drafts: {} of {} tokens right",
                                                                    reply.accepted_tokens, reply.drafted_tokens)
                                                      : "";
  note(fmt::format("[prompt: {} tokens, {} cached, {:.1f} tok/s; reply: {} tokens{}{}]", reply.prompt_tokens,
                   reply.cached_tokens, (reply.prompt_tokens - reply.cached_tokens) / reply.prompt_seconds,
                   reply.generated_tokens(),
                   decoded > 0 ? fmt::format(", {:.1f} tok/s", decoded / reply.generation_seconds) : "", drafts));
}

}  // namespace

Reply print_reply(Runtime& runtime, const ModelView& model, GenerationRequest request, const DisplayOptions& display,
                  std::string_view echo) {
  const Interrupt interrupt;
  const bool shows_end_token = request.show_control;
  PartPrinter printer(display.color);
  if (display.prompt && !echo.empty()) printer.print({.text = std::string(echo)});
  Reply reply;
  Stream stream = runtime.generate(std::move(request), {.cancelled = Interrupt::raised});
  while (const std::optional<GenerationEvent> event = stream.next()) {
    reply.add(*event);
    for (const ReplyDelta& part : event->output.parts) printer.print(part);
  }
  if (shows_end_token && reply.finish_reason == FinishReason::kEndOfText)
    printer.print({.text = std::string(model.tokenizer.piece(reply.output.tokens.back(), true))});
  printer.finish();

  if (reply.finish_reason == FinishReason::kContextFull) {
    print_stderr(fmt::format("[the reply stops here because the context of {} tokens is full]\n",
                             model.engine.capacity().context));
  }
  if (display.speed) note_speed(reply);
  return reply;
}

}  // namespace quern::cli
