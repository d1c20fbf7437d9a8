#include <fmt/format.h>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/reply_flags.h"
#include "cli/flags/shared_flags.h"
#include "cli/flags/values.h"
#include "runtime/runtime.h"
#include "text/text_file.h"
#include "text/utf8.h"

namespace quern::cli {
namespace {

constexpr int kSequences = 32;

struct Text {
  std::string name;  // for errors
  std::string content;
};

struct EmbedFlags {
  LoadFlags load;
  std::vector<Text> texts;
  bool has_input = false;
  std::optional<std::string> query;
  std::optional<Pooling> pooling;
  std::optional<bool> normalized;
  bool truncate = false;

  void add_lines(const std::string& name, const std::string& all) {
    has_input = true;
    int number = 0;
    for (std::string& line : split(all, '\n')) {
      ++number;
      if (!without_leading_spaces(line).empty())
        texts.push_back({fmt::format("line {} of {}", number, name), std::move(line)});
    }
  }
};

EmbedFlags read_flags(Arguments arguments) {
  EmbedFlags given;
  given.load.model.engine.sequences = kSequences;
  Flags flags("quern embed (-m FILE | -hf OWNER/REPO) [flags]",
              "Prints a line for each text: its embedding as JSON or, with --query, a reranker's score.");
  flags.add("-p, --prompt TEXT", "one text; may be repeated", [&given](const std::string& text) {
    given.has_input = true;
    given.texts.push_back({fmt::format("text {}", given.texts.size() + 1), text});
  });
  flags.add("-f, --file FILE", "a text on each line that is not blank (default: standard input)",
            [&given](const std::string& path) {
              given.add_lines(path, path == "-" ? read_standard_input() : read_text_file(path));
            });
  flags.add("--query TEXT", "score each text as an answer to this",
            [&given](const std::string& text) { given.query = text; });
  flags.set("--truncate", "cut a text that is too long, which is otherwise an error", given.truncate);
  add_pooling_flag(flags, given.pooling);
  flags.add("--embd-normalize N", "2 for a length of 1, -1 for none (default: the model's)",
            [&given](const std::string& text) { given.normalized = one_of(text, {"2", "-1"}) == "2"; });
  add_load_flags(flags, given.load);
  flags.parse(arguments);
  if (!given.has_input && !input_is_terminal()) given.add_lines("standard input", read_standard_input());
  if (given.texts.empty()) fail("no text was given; use -p TEXT, -f FILE or a pipe");
  return given;
}

PoolingRequest make_request(const EmbedFlags& given, const Model& model) {
  const Program& program = model.program();
  if (!given.query && !given.pooling && !program.pooler.embeds()) {
    fail("{}", program.pooler.reranks() ? "this model is a reranker; give it a --query"
                                        : "this is not an embedding model; name a --pooling to use it all the same");
  }
  PoolingRequest request = given.query ? score_request(program) : embedding_request(program, given.pooling);
  const std::optional<int> limit = given.truncate ? std::optional(model.context()) : std::nullopt;
  std::optional<RerankQuery> query;
  if (given.query) query.emplace(model.file().metadata(), model.tokenizer(), *given.query, limit);
  if (!query) request.normalized = given.normalized.value_or(request.normalized);
  for (const auto& [name, content] : given.texts) {
    EncoderInput& input =
        request.inputs.emplace_back(query ? query->with(content) : EncoderInput{model.tokenizer().encode(content)});
    if (limit && !query) truncate(input.tokens, *limit, model.tokenizer());
    if (std::ssize(input.tokens) > model.context())
      fail("{} has {} tokens, but the model takes {}; --truncate cuts it", name, input.tokens.size(), model.context());
  }
  return request;
}

}  // namespace

void embed(Arguments arguments) {
  const EmbedFlags given = read_flags(arguments);
  Model model(given.load.options());
  note(model.description());
  PoolingRequest request = make_request(given, model);
  Runtime runtime(model.view());
  Stream stream = runtime.pool(std::move(request));
  std::map<int, std::vector<float>> early;  // those that have finished before their turn
  for (int next = 0; std::optional<PooledOutput> output = stream.next();) {
    early[output->index] = std::move(output->values);
    for (; early.contains(next); early.erase(next++))
      print(given.query ? fmt::format("{}\n", early[next][0]) : fmt::format("[{}]\n", fmt::join(early[next], ",")));
  }
  exit_now(0);
}

}  // namespace quern::cli
