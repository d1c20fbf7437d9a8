#include <fmt/format.h>

#include "base/error.h"
#include "base/os/signals.h"
#include "cli/chat/chat_file.h"
#include "cli/chat/repl.h"
#include "cli/chat/text_printer.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/reply_flags.h"
#include "cli/flags/sampling_flags.h"
#include "cli/flags/shared_flags.h"
#include "cli/flags/speculation_flags.h"
#include "cli/flags/template_flags.h"
#include "cli/flags/values.h"
#include "cli/ranks.h"
#include "text/text_file.h"

namespace quern::cli {
namespace {

// Counted from the start, so loading a model usually takes it up.
constexpr std::chrono::seconds kPipeWait{1};

struct RunFlags {
  LoadFlags load;
  TextFlags prompt;
  TextFlags system;
  TemplateFlags chat_template;
  GrammarFlags grammar;
  ToolFlags tools;
  SamplingFlags sampling;
  Escapes escapes;
  ChatSettings chat;
  ReplOptions repl;
  std::string messages_file;
  nlohmann::ordered_json pictures = nlohmann::ordered_json::array();
  std::optional<bool> converse;
  bool interactive = false;
  std::string color = "auto";
  bool embedding = false;
  std::optional<Pooling> pooling;
  bool awaits_pipe = false;
};

void add_reply_flags(Flags& flags, RunFlags& run) {
  flags.heading("Prompt and reply");
  run.prompt.add_to(flags, "-p, --prompt TEXT", "-f, --file FILE", "the prompt");
  flags.set("--stdin", "wait for piped text to put before the prompt, however long it takes", run.awaits_pipe);
  run.escapes.add_to(flags);
  flags.add("-n, --predict, --n-predict N", "the most tokens in a reply (default: -1, no limit)",
            run.chat.request.max_tokens, -2);
  flags.add("-r, --reverse-prompt TEXT", "end a reply before this text; may be repeated",
            [&run](const std::string& text) { run.chat.request.stops.push_back(text); });
  run.grammar.add_to(flags);
  flags.set("--ignore-eos", "never let the model end a reply", run.chat.request.ignore_eos);
  flags.set("-sp, --special", "show control tokens", run.chat.request.show_control);
  flags.set("--no-display-prompt", "do not print plain text before its continuation", run.chat.display.prompt, false);
  flags.set("--no-perf, --no-show-timings", "do not report speeds", run.chat.display.speed, false);
  flags.set("--embedding, --embeddings", "print the prompt's embedding as JSON, and no reply", run.embedding);
  add_pooling_flag(flags, run.pooling);
  flags.heading("");
  flags.set("--display-prompt", "", run.chat.display.prompt);
  flags.set("--perf, --show-timings", "", run.chat.display.speed);
}

void add_chat_flags(Flags& flags, RunFlags& run) {
  flags.heading("Chat");
  run.system.add_to(flags, "-sys, --system-prompt TEXT", "-sysf, --system-prompt-file FILE", "the system prompt");
  flags.set("-cnv, --conversation", "use the chat template (default if the model has one)", run.converse, true);
  flags.set("-no-cnv, --no-conversation", "continue the prompt as plain text", run.converse, false);
  flags.set("-i, -if, --interactive-first, --interactive", "go on reading messages after the prompt", run.interactive);
  flags.set("-st, --single-turn", "leave after one answer", run.repl.single_turn);
  flags.set("-mli, --multiline-input", "a message runs on until a line ends in a backslash", run.repl.multiline);
  flags.set("--context-shift", "forget the oldest turns when the context fills", run.chat.context_shift);
  flags.add("--messages FILE", "start from these messages, in JSON; answer the last unless it is the assistant's",
            run.messages_file);
  run.tools.add_to(flags);
  run.chat_template.add_to(flags);
  flags.add("-co, --color [on|off|auto]", "dim the reasoning (default: auto, at a terminal unless NO_COLOR is set)",
            [&run](const std::string& text) { run.color = text.empty() ? "on" : one_of(text, {"on", "off", "auto"}); });
  flags.heading("");
  flags.set("--no-context-shift", "", run.chat.context_shift, false);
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
    return ChatTemplate::from_metadata(metadata, fallback_template(metadata));
  return ChatTemplate::from_metadata(metadata);
}

void print_embedding(Model& model, const std::string& text, std::optional<Pooling> pooling) {
  Runtime runtime(model.view());
  PoolingRequest request = embedding_request(model.program(), pooling);
  request.inputs.push_back({model.tokenizer().encode(text)});
  print(fmt::format("[{}]\n", fmt::join(runtime.pool(std::move(request)).next()->values, ",")));
}

// Returns the exit status.
int converse(RunFlags& run, Model& model, nlohmann::ordered_json messages, const std::optional<std::string>& prompt) {
  ChatSettings& settings = run.chat;
  run.sampling.add_model_defaults(model, settings.request.sampling);
  if (auto chat_template = choose_template(run, model.file().metadata())) {
    settings.prompts.emplace(std::move(*chat_template), model.tokenizer());
  } else if (!messages.empty() || !settings.tools.is_null() || settings.tool_choice != "auto") {
    fail("messages and tools need a chat template; -cnv uses ChatML for a model that has none");
  } else if (settings.system) {
    warn("the system prompt is not used, since the text is continued without a chat template");
  }
  Chat chat(model, std::move(settings));
  chat.replace(std::move(messages));
  if (!run.pictures.empty()) chat.require_pictures();
  if (!run.pictures.empty() && !prompt && chat.awaits_answer() && !run.interactive)
    fail("--image needs a message to go with; give -p");
  if (prompt || chat.awaits_answer()) {
    const FinishReason reason =
        prompt ? chat.send(*prompt, std::exchange(run.pictures, nlohmann::ordered_json::array())) : chat.answer();
    if (!run.interactive || run.repl.single_turn) return reason == FinishReason::kCancelled ? kInterruptedStatus : 0;
  }
  return run_repl(chat, run.repl, std::move(run.pictures));
}

}  // namespace

void run(Arguments arguments) {
  const auto pipe_deadline = std::chrono::steady_clock::now() + kPipeWait;
  RunFlags run;
  Flags flags("quern run (-m FILE | -hf OWNER/REPO) [flags]",
              "Chats with a model. With -p, -f or a pipe, prints one answer and leaves.");
  add_reply_flags(flags, run);
  add_chat_flags(flags, run);
  run.sampling.add_to(flags, run.chat.request.sampling, &run.chat.random_seed);
  add_speculation_flags(flags, run.load.model);
  add_projector_flags(flags, run.load.model.projector);
  flags.add("--image FILE,...", "pictures to put before the first message; may be repeated",
            [&run](const std::string& text) {
              for (const std::string& path : std::filesystem::exists(text) ? std::vector{text} : to_words(text))
                run.pictures.push_back(picture_part_of(path));
            });
  add_load_flags(flags, run.load);
  flags.read_environment(VariableScope::kReplies);
  flags.parse(arguments);
  if (run.awaits_pipe && run.interactive) fail("--stdin reads all of standard input, which leaves nothing for -i");

  for (std::string& stop : run.chat.request.stops) stop = run.escapes.in_argument(stop);
  run.chat.variables = run.chat_template.variables;
  run.chat.reasoning = run.chat_template.reasoning;
  run.chat.system = read_prompt(run.system, run.escapes);
  std::optional<std::string> prompt = read_prompt(run.prompt, run.escapes);
  if (run.prompt.file && prompt->empty())
    fail("{} is empty", run.prompt.file == "-" ? "standard input" : *run.prompt.file);
  run.chat.request.grammar = run.grammar.read();
  // Whoever asks for a set form seldom wants to wait for reasoning first.
  if (run.chat.request.grammar) run.chat.variables.emplace("enable_thinking", false);
  run.chat.tools = run.tools.read();
  run.chat.tool_choice = run.tools.choice;
  run.chat.display.color =
      run.color == "on" || (run.color == "auto" && is_terminal(StandardStream::kError) && environment_allows_color());
  auto messages = run.messages_file.empty() ? nlohmann::ordered_json::array() : load_chat(run.messages_file);
  const bool has_question =
      !messages.empty() && (messages.back()["role"] == "user" || messages.back()["role"] == "tool");
  if (run.embedding && (run.interactive || !messages.empty() || !run.pictures.empty() ||
                        (!prompt && !run.awaits_pipe && input_is_terminal())))
    fail("--embedding takes one text, from -p, -f or a pipe");

  ModelOptions options = run.load.options();
  Ranks ranks(options);
  Model model(options);
  note(model.description());
  if (!run.embedding) require_logits(model.program());
  if (run.awaits_pipe || (!run.interactive && !input_is_terminal() && (prompt || !has_question)))
    prompt = with_piped_text(run, prompt, pipe_deadline);
  if (run.embedding) print_embedding(model, *prompt, run.pooling);
  const int status = run.embedding ? 0 : converse(run, model, std::move(messages), prompt);
  ranks.dismiss();
  exit_now(status);
}

}  // namespace quern::cli
