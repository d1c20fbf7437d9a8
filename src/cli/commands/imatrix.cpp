#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/shared_flags.h"
#include "runtime/importance_run.h"

namespace quern::cli {

void imatrix(Arguments arguments) {
  LoadFlags load;
  load.model.engine.context = 512;
  TextFlags input;
  Escapes escapes;
  ImportanceRun run;
  std::string output = "imatrix.gguf";
  Flags flags("quern imatrix (-m FILE | -hf OWNER/REPO) -f TEXT_FILE [flags]",
              "Runs the model over a text in chunks of -c tokens, and writes an importance matrix for quern quantize.");
  input.add_to(flags, "-p, --prompt TEXT", "-f, --file FILE", "the text");
  escapes.add_to(flags);
  flags.add("-o, --output, --output-file FILE", "where to write it (default: imatrix.gguf)", output);
  flags.add("--chunks N", "use only the first N chunks", run.max_chunks, -1);
  flags.set("--process-output", "include the output matrix", run.with_output);
  flags.set("--parse-special", "read control tokens in the text", run.parse_special);
  flags.ignore("--no-ppl");
  flags.ignore("-ofreq, --output-frequency N");
  add_load_flags(flags, load);
  flags.parse(arguments);

  const std::optional<std::string> text = input.read(escapes);
  if (!text) fail("no text was given; use -f FILE");
  run.text = without_final_newline(*text);
  run.dataset = std::filesystem::path(input.file.value_or("prompt")).filename().string();
  run.on_progress = [](int done, int chunks) { note(fmt::format("chunk {} of {}", done, chunks)); };
  write_importance(load.options(), run, output);
  print(output + "\n");
}

}  // namespace quern::cli
