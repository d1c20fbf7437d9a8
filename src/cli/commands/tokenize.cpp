#include <fmt/format.h>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/shared_flags.h"
#include "text/utf8.h"

namespace quern::cli {
namespace {

// A token may hold part of a character, which is shown as its bytes.
std::string printable(std::string_view piece) {
  std::string text;
  while (!piece.empty()) {
    const size_t valid = valid_utf8_length(piece);
    text += valid > 0 ? std::string(piece.substr(0, valid)) : fmt::format("\\x{:02X}", static_cast<uint8_t>(piece[0]));
    piece.remove_prefix(std::max<size_t>(valid, 1));
  }
  return text;
}

}  // namespace

void tokenize(Arguments arguments) {
  ModelSource source;
  TextFlags input;
  Escapes escapes;
  EncodeOptions options;
  std::string isa;
  bool only_ids = false;
  bool show_count = false;
  Flags flags("quern tokenize (-m FILE | -hf OWNER/REPO) [flags]",
              "Shows the tokens of a text, from -p, -f or standard input. The file needs no weights.");
  input.add_to(flags, "-p, --prompt TEXT", "-f, --file FILE", "the text");
  flags.set("--stdin", "read the text from standard input", input.file, "-");
  escapes.add_to(flags);
  flags.set("--ids", "print only the ids, as [1, 2, 3]", only_ids);
  flags.set("--no-bos", "add no BOS or EOS token", options.add_special, false);
  flags.set("--no-parse-special", "read control tokens as ordinary text", options.parse_special, false);
  flags.set("--show-count", "print the number of tokens too", show_count);
  add_source_flags(flags, source);
  add_general_flags(flags, isa);
  flags.parse(arguments);

  if (!input.text && !input.file) {
    if (input_is_terminal()) fail("no text was given; use -p TEXT, -f FILE or a pipe");
    input.file = "-";
  }
  const Tokenizer tokenizer(gguf::File(source.resolve(), source.keys).metadata());
  const std::vector<Token> tokens = tokenizer.encode(*input.read(escapes), options);

  std::string text = only_ids ? fmt::format("[{}]\n", fmt::join(tokens, ", ")) : "";
  for (size_t i = 0; !only_ids && i < tokens.size(); ++i)
    text += fmt::format("{:6} -> '{}'\n", tokens[i], printable(tokenizer.piece(tokens[i], true)));
  print(text);
  if (show_count) print(fmt::format("Total number of tokens: {}\n", tokens.size()));
}

}  // namespace quern::cli
