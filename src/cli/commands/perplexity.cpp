#include "base/error.h"
#include "base/os/overwrite.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/shared_flags.h"
#include "cli/measure/divergence.h"
#include "cli/measure/logits_file.h"

namespace quern::cli {
namespace {

// Enough rows for the output matrix to run at full speed, and few enough to need little memory.
constexpr int kRowsInStep = 128;

struct PerplexityFlags {
  LoadFlags load;
  TextFlags input;
  Escapes escapes;
  std::string logits_path;
  bool compare = false;
  int max_chunks = -1;

  int chunks_to_run(int available) const { return max_chunks > 0 ? std::min(max_chunks, available) : available; }

  ModelOptions options(int context) const {
    ModelOptions result = load.options();
    result.engine.context = context;
    result.engine.step_outputs = kRowsInStep;
    return result;
  }
};

void log_softmax(std::span<const float> logits, std::vector<float>& result) {
  const float highest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - highest);
  const auto log_sum = static_cast<float>(std::log(sum));
  result.resize(logits.size());
  for (size_t i = 0; i < logits.size(); ++i) result[i] = logits[i] - highest - log_sum;
}

// Calls `take` with the log-probabilities at each scored position of a chunk, and the token that came next.
void score(Model& model, const Chunks& chunks, int index,
           const std::function<void(std::span<const float>, Token)>& take) {
  const std::span<const Token> chunk = chunks.chunk(index);
  Request request{.prompt = {chunk.begin(), chunk.end() - 1}, .max_tokens = 0};
  request.prompt_outputs = chunks.scored_in_each();
  if (model.tokenizer().adds_bos()) request.prompt[0] = model.tokenizer().bos().value_or(chunk[0]);
  std::vector<float> log_probabilities;
  request.on_logits = [&](int position, std::span<const float> logits) {
    log_softmax(logits, log_probabilities);
    take(log_probabilities, chunk[position + 1]);
  };
  model.engine().submit(std::move(request));
  model.engine().run();
}

void measure_perplexity(const PerplexityFlags& flags) {
  const int context = flags.load.model.engine.context;
  if (context < kShortestChunk) fail("-c must be at least {} to leave a token to score", kShortestChunk);
  const std::optional<std::string> text = flags.input.read(flags.escapes);
  if (!text) fail("no text was given; use -f FILE");
  check_distinct(flags.logits_path, flags.input.file.value_or(""));
  LogitsWriter::check_replaceable(flags.logits_path);
  Model model(flags.options(context));
  note(model.description());

  Chunks chunks{context, model.tokenizer().encode(without_final_newline(*text), {.parse_special = false})};
  if (chunks.count() == 0) {
    fail("the text has {} tokens, fewer than one chunk of {}; give more text or a smaller -c", chunks.tokens.size(),
         context);
  }
  chunks.tokens.resize(int64_t{flags.chunks_to_run(chunks.count())} * context);
  note(fmt::format("scoring {} chunks of {} tokens", chunks.count(), context));

  std::optional<LogitsWriter> writer;
  if (!flags.logits_path.empty()) writer.emplace(flags.logits_path, chunks, model.program().vocabulary());
  Samples loss;
  for (int index = 0; index < chunks.count(); ++index) {
    score(model, chunks, index, [&](std::span<const float> log_probabilities, Token next) {
      loss.add(-log_probabilities[next]);
      if (writer) writer->write_row(log_probabilities);
    });
    print(fmt::format("[{}]{:.4f},", index + 1, std::exp(loss.mean())));
  }
  if (writer) writer->commit();
  const double perplexity = std::exp(loss.mean());
  print(fmt::format("\nFinal estimate: PPL = {:.4f} +/- {:.5f}\n", perplexity, perplexity * loss.error()));
}

void measure_divergence(const PerplexityFlags& flags) {
  if (flags.logits_path.empty()) fail("--kl-divergence needs the base model's file: --kl-divergence-base FILE");
  LogitsReader base(flags.logits_path);
  Model model(flags.options(base.chunks().context));
  note(model.description());
  if (base.vocabulary() != model.program().vocabulary()) {
    fail("{} is from a model with {} tokens, but this one has {}", flags.logits_path, base.vocabulary(),
         model.program().vocabulary());
  }
  Divergence divergence;
  print(Divergence::progress_heading());
  for (int index = 0; index < flags.chunks_to_run(base.chunks().count()); ++index) {
    score(model, base.chunks(), index, [&](std::span<const float> log_probabilities, Token next) {
      divergence.add(base.read_row(), log_probabilities, next);
    });
    print(divergence.progress(index + 1));
  }
  print("\n" + divergence.summary());
}

}  // namespace

void perplexity(Arguments arguments) {
  PerplexityFlags given;
  given.load.model.engine.context = 512;
  Flags flags("quern perplexity (-m FILE | -hf OWNER/REPO) -f TEXT_FILE [flags]",
              "Cuts a text into chunks of -c tokens and scores the second half of each, as llama-perplexity does.");
  given.input.add_to(flags, "-p, --prompt TEXT", "-f, --file FILE", "the text");
  given.escapes.add_to(flags);
  flags.add("--chunks N", "score only the first N chunks", given.max_chunks, -1);
  flags.add("--save-all-logits, --kl-divergence-base FILE", "write the predictions to FILE", given.logits_path);
  flags.set("--kl-divergence", "read FILE instead, with its text and -c, and compare with it", given.compare);
  add_load_flags(flags, given.load);
  flags.parse(arguments);
  if (given.compare) return measure_divergence(given);
  measure_perplexity(given);
}

}  // namespace quern::cli
