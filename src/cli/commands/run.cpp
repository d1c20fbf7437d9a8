#include "base/error.h"
#include "cli/chat.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/sampling_flags.h"
#include "cli/flags/shared_flags.h"
#include "cli/flags/speculation_flags.h"
#include "cli/flags/template_flags.h"
#include "cli/ranks.h"
#include "text/text_file.h"

namespace quern::cli {
namespace {

// Counted from the start, so loading a model usually takes it up.
constexpr std::chrono::seconds kPatienceForPipe{1};

struct RunFlags {
  LoadFlags load;
  TextFlags prompt;
  TextFlags system;
  TemplateFlags chat_template;
  ConstraintFlags constraint;
  SamplingFlags sampling;
  Escapes escapes;
  ReplyOptions reply;
  ConversationOptions conversation;
  std::optional<bool> converse;
  bool interactive = false;
  bool single_turn = false;
  bool multiline = false;
  bool echo = true;
  bool ignore_eos = false;
  bool awaits_pipe = false;
};

void add_reply_flags(Flags& flags, RunFlags& run) {
  flags.heading("Prompt and reply");
  run.prompt.add_to(flags, "-p, --prompt TEXT", "-f, --file FILE", "the prompt");
  flags.set("--stdin", "wait for piped text to put before the prompt, however long it takes", run.awaits_pipe);
  run.escapes.add_to(flags);
  flags.add("-n, --predict, --n-predict N", "the most tokens in a reply (default: -1, no limit)", run.reply.max_tokens,
            -2);
  flags.add("-r, --reverse-prompt TEXT", "end a reply before this text; may be repeated",
            [&run](const std::string& text) { run.reply.stops.push_back(text); });
  run.constraint.add_to(flags);
  flags.set("--ignore-eos", "never let the model end a reply", run.ignore_eos);
  flags.set("-sp, --special", "show control tokens", run.reply.show_control);
  flags.set("--no-display-prompt", "do not print plain text before its continuation", run.echo, false);
  flags.set("--no-perf, --no-show-timings", "do not report speeds", run.reply.show_speed, false);
  flags.heading("");
  flags.set("--display-prompt", "", run.echo);
  flags.set("--perf, --show-timings", "", run.reply.show_speed);
}

void add_chat_flags(Flags& flags, RunFlags& run) {
  flags.heading("Chat");
  run.system.add_to(flags, "-sys, --system-prompt TEXT", "-sysf, --system-prompt-file FILE", "the system prompt");
  flags.set("-cnv, --conversation", "use the chat template (default if the model has one)", run.converse, true);
  flags.set("-no-cnv, --no-conversation", "continue the prompt as plain text", run.converse, false);
  flags.set("-i, -if, --interactive-first, --interactive", "go on reading messages after the prompt", run.interactive);
  flags.set("-st, --single-turn", "leave after one answer", run.single_turn);
  flags.set("-mli, --multiline-input", "a message runs on until a line ends in a backslash", run.multiline);
  flags.set("--context-shift", "forget the oldest turns when the context fills", run.conversation.forget_oldest);
  run.chat_template.add_to(flags);
  flags.heading("");
  flags.set("--no-context-shift", "", run.conversation.forget_oldest, false);
  for (const char* spelling : {"--simple-io", "-co, --color [on|off|auto]"}) flags.ignore(spelling);
  add_jinja_flags(flags);
  flags.ignore_with_warning("--keep N", "--context-shift keeps the system prompt and the latest turns");
}

std::optional<std::string> read_prompt(const TextFlags& flags, const Escapes& escapes) {
  const std::optional<std::string> text = flags.read(escapes);
  return flags.file ? without_final_newline(*text) : text;
}

// Piped text comes before a prompt from the flags. A script may hand down a pipe to which it never writes, so beside
// such a prompt the pipe has only until `deadline` to begin.
std::string with_piped_text(const RunFlags& run, const std::optional<std::string>& prompt,
                            std::chrono::steady_clock::time_point deadline) {
  if (prompt && !run.awaits_pipe) {
    const PipedInput input = await_piped_input(deadline);
    if (input == PipedInput::kSilent)
      warn("standard input is open but silent, and is left out; --stdin waits for it, and </dev/null does not");
    if (input != PipedInput::kReady) return *prompt;
  }
  const std::string piped = without_final_newline(run.escapes.in_file(read_standard_input()));
  if (!piped.empty()) return prompt && !prompt->empty() ? piped + "\n\n" + *prompt : piped;
  if (!prompt || run.awaits_pipe)
    fail("standard input is empty; give a prompt there or with -p, or chat in a terminal");
  return *prompt;
}

// Nothing if text is to be continued as it stands.
std::optional<ChatTemplate> choose_template(const RunFlags& run, const gguf::Metadata& metadata) {
  if (run.converse == false) return std::nullopt;
  if (const auto source = run.chat_template.read()) return ChatTemplate::from_metadata(metadata, *source);
  if (run.converse == true && !has_chat_template(metadata))
    return ChatTemplate::from_metadata(metadata, fallback_template());
  return ChatTemplate::from_metadata(metadata);
}

void ban_endings(const Model& model, SamplingOptions& sampling) {
  const Tokenizer& tokenizer = model.tokenizer();
  for (Token token = 0; token < std::min(tokenizer.size(), model.program().vocabulary()); ++token) {
    if (!tokenizer.ends_generation(token)) continue;
    sampling.logit_bias.emplace_back(token, -std::numeric_limits<float>::infinity());
  }
}

}  // namespace

void run(Arguments arguments) {
  const auto pipe_deadline = std::chrono::steady_clock::now() + kPatienceForPipe;
  RunFlags run;
  Flags flags("quern run (-m FILE | -hf OWNER/REPO) [flags]",
              "Chats with a model. With -p, -f or a pipe, prints one answer and leaves.");
  add_reply_flags(flags, run);
  add_chat_flags(flags, run);
  run.sampling.add_to(flags, run.reply.sampling, &run.reply.random_seed);
  add_speculation_flags(flags, run.load.model);
  add_load_flags(flags, run.load);
  flags.read_environment(VariableScope::kReplies);
  flags.parse(arguments);
  if (run.awaits_pipe && run.interactive) fail("--stdin reads all of standard input, which leaves nothing for -i");

  for (std::string& stop : run.reply.stops) stop = run.escapes.in_argument(stop);
  run.conversation.variables = run.chat_template.variables;
  run.conversation.system = read_prompt(run.system, run.escapes);
  std::optional<std::string> prompt = read_prompt(run.prompt, run.escapes);
  if (run.prompt.file && prompt->empty())
    fail("{} is empty", run.prompt.file == "-" ? "standard input" : *run.prompt.file);
  const std::optional<Grammar> grammar = run.constraint.read();

  ModelOptions options = run.load.options();
  Ranks ranks(options);
  Model model(options);
  note(model.description());
  if (run.awaits_pipe || (!run.interactive && !input_is_terminal()))
    prompt = with_piped_text(run, prompt, pipe_deadline);
  if (grammar) {
    run.reply.constraint = Constraint{*grammar, GrammarVocabulary(model.tokenizer())};
    // All that is printed must match, which leaves no place for reasoning.
    run.conversation.variables.emplace("enable_thinking", false);
  } else if (run.ignore_eos) {
    ban_endings(model, run.reply.sampling);
  }
  run.sampling.add_model_defaults(model, run.reply.sampling);

  std::optional<Conversation> conversation;
  if (auto chat_template = choose_template(run, model.file().metadata())) {
    conversation.emplace(model, std::move(*chat_template), run.conversation);
  } else if (run.conversation.system) {
    warn("the system prompt is not used, since the text is continued without a chat template");
  }
  Chat chat(model, std::move(conversation), run.reply, run.echo);
  const bool goes_on = !prompt || (run.interactive && !run.single_turn);
  if (prompt && chat.answer(*prompt) == Finish::kCancelled && !goes_on) exit_now(kInterruptedStatus);
  if (goes_on) chat.interact(run.multiline, run.single_turn);
  ranks.dismiss();
  exit_now(0);
}

}  // namespace quern::cli
