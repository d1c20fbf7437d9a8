#include <algorithm>
#include <array>
#include <new>

#include "base/error.h"
#include "base/os/process.h"
#include "base/os/signals.h"
#include "base/version.h"
#include "cli/commands/commands.h"
#include "cli/console.h"

namespace quern::cli {
namespace {

struct Command {
  std::string_view name;
  void (*run)(Arguments);
  std::string_view summary;
};

constexpr auto kCommands = std::to_array<Command>({
    {"run", run, "chat with a model, or get one answer"},
    {"serve", serve, "serve one model or all of them over HTTP, with a chat page"},
    {"batch", batch, "answer a file of requests, and go on where a broken run stopped"},
    {"embed", embed, "turn texts into vectors, or score them against a query"},
    {"bench", bench, "measure prompt and generation speed"},
    {"batched-bench", batched_bench, "measure speed over many sequences at once"},
    {"perplexity", perplexity, "measure perplexity, or KL divergence from another model"},
    {"tokenize", tokenize, "show the tokens of a text"},
    {"info", info, "show a model's keys, tensors and memory needs"},
    {"check", check, "test and time the kernels on this machine"},
    {"convert", convert, "turn a safetensors checkpoint into a GGUF file"},
    {"quantize", quantize, "write a GGUF model with smaller weights"},
    {"imatrix", imatrix, "measure which weights matter, for quantize"},
    {"pull", pull, "download a model"},
    {"ps", ps, "show the models that a server has loaded"},
    {"list", list, "show the models that have been downloaded"},
    {"rm", remove, "remove downloaded models"},
});

std::string overview() {
  std::string text = "Usage: quern COMMAND [flags]\n\nRuns GGUF language models.\n\nCommands:\n";
  for (const Command& command : kCommands) text += fmt::format("  {:16}{}\n", command.name, command.summary);
  return text +
         "\n'quern COMMAND --help' lists a command's flags. To begin:\n"
         "  quern run -hf HuggingFaceTB/SmolLM2-360M-Instruct\n";
}

void dispatch(Arguments arguments) {
  if (arguments.empty()) fail("no command was given\n\n{}", overview());
  const std::string_view name = arguments[0];
  if (name == "-h" || name == "--help" || name == "help") return print(overview());
  if (name == "--version") return print(fmt::format("quern {}\n", kQuernVersion));
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command != kCommands.end()) return command->run(arguments.subspan(1));
  if (name.starts_with('-')) fail("a command comes before the flags, as in 'quern run {} ...'", name);
  fail("unknown command '{}'; 'quern --help' lists the commands", name);
}

}  // namespace
}  // namespace quern::cli

int main(int argc, char** argv) {
  using namespace quern::cli;
  quern::handle_signals();
  try {
    quern::prepare_process();
    dispatch(Arguments(argv, argc).subspan(std::min(argc, 1)));
    return 0;
  } catch (const std::bad_alloc&) {
    print_stderr("quern: not enough memory\n");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return 1;
}
