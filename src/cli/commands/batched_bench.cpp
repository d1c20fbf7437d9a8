#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/shared_flags.h"
#include "cli/flags/values.h"
#include "cli/measure/profile.h"
#include "cli/measure/workload.h"

namespace quern::cli {
namespace {

struct BatchedFlags {
  LoadFlags load;
  std::vector<int> prompts = {128};
  std::vector<int> generations = {128};
  std::vector<int> sequences = {1, 2, 4, 8, 16};
  bool shared_prompt = false;
  bool profile = false;
  std::string format = "md";
};

struct Batch {
  int prompt;
  int generated;
  int sequences;
  int64_t prompt_tokens;  // over all sequences

  int64_t generated_tokens() const { return int64_t{generated} * sequences; }
  int64_t tokens() const { return prompt_tokens + generated_tokens(); }
};

struct BatchSeconds {
  double prompt = 0;
  double generation = 0;
};

std::vector<Batch> list_batches(const BatchedFlags& bench) {
  const int limit = bench.load.model.engine.context;
  std::vector<Batch> batches;
  for (const int prompt : bench.prompts) {
    for (const int generated : bench.generations) {
      for (const int sequences : bench.sequences) {
        const Batch batch{prompt, generated, sequences, int64_t{prompt} * (bench.shared_prompt ? 1 : sequences)};
        if (batch.tokens() > (limit > 0 ? limit : std::numeric_limits<int>::max())) {
          print_stderr(fmt::format("skipping PP {}, TG {}, B {}: its {} tokens do not fit the context (-c)\n", prompt,
                                   generated, sequences, batch.tokens()));
        } else if (batch.tokens() > 0) {
          batches.push_back(batch);
        }
      }
    }
  }
  if (batches.empty()) fail("there is nothing to measure");
  return batches;
}

// The two phases are separate requests, so that no sequence generates while another is still in its prompt.
BatchSeconds measure(Workload& workload, const Batch& batch, bool shared_prompt) {
  std::vector<std::vector<Token>> prompts(shared_prompt ? 1 : batch.sequences);
  for (std::vector<Token>& prompt : prompts) prompt = workload.extended({}, batch.prompt);
  BatchSeconds seconds;
  if (batch.prompt > 0) seconds.prompt = workload.time(prompts, 0, 0);

  prompts.resize(batch.sequences, std::vector(prompts[0]));
  for (std::vector<Token>& prompt : prompts) prompt = workload.extended(prompt, 1);
  if (batch.generated > 0) seconds.generation = workload.time(prompts, batch.prompt, batch.generated - 1);
  return seconds;
}

std::string result_line(const BatchedFlags& bench, int64_t context, int gpu_layers, const Batch& batch,
                        BatchSeconds seconds) {
  const auto speed = [](int64_t tokens, double time) { return tokens > 0 ? tokens / time : 0.0; };
  const double total = seconds.prompt + seconds.generation;
  const double prompt_speed = speed(batch.prompt_tokens, seconds.prompt);
  const double generation_speed = speed(batch.generated_tokens(), seconds.generation);
  if (bench.format == "md") {
    return fmt::format("|{:6} | {:6} | {:4} | {:6} | {:8.3f} | {:8.2f} | {:8.3f} | {:8.2f} | {:8.3f} | {:8.2f} |\n",
                       batch.prompt, batch.generated, batch.sequences, batch.tokens(), seconds.prompt, prompt_speed,
                       seconds.generation, generation_speed, total, speed(batch.tokens(), total));
  }
  const CpuOptions cpu = bench.load.options().cpu;
  return fmt::format(
      R"({{"n_kv_max": {}, "n_batch": {}, "n_ubatch": {}, "flash_attn": 1, "is_pp_shared": {:d}, "n_gpu_layers": {}, )"
      R"("n_threads": {}, "n_threads_batch": {}, "pp": {}, "tg": {}, "pl": {}, "n_kv": {}, "t_pp": {:f}, )"
      R"("speed_pp": {:f}, "t_tg": {:f}, "speed_tg": {:f}, "t": {:f}, "speed": {:f}}}{})",
      context, bench.load.batch.logical, bench.load.batch.physical, bench.shared_prompt, gpu_layers,
      resolve_threads(cpu.thread_config).threads,
      resolve_threads(cpu.batch_thread_config.value_or(cpu.thread_config)).threads, batch.prompt, batch.generated,
      batch.sequences, batch.tokens(), seconds.prompt, prompt_speed, seconds.generation, generation_speed, total,
      speed(batch.tokens(), total), '\n');
}

}  // namespace

void batched_bench(Arguments arguments) {
  BatchedFlags bench;
  Flags flags("quern batched-bench (-m FILE | -hf OWNER/REPO) [flags]",
              "Measures tokens per second over many sequences at once, as llama-batched-bench does.\n"
              "Here -c bounds the tokens of all sequences together, and by default nothing does.");
  flags.add("-npp N,...", "tokens in each prompt (default: 128)", bench.prompts, 0);
  flags.add("-ntg N,...", "tokens to generate in each sequence (default: 128)", bench.generations, 0);
  flags.add("-npl N,...", "sequences (default: 1,2,4,8,16)", bench.sequences, 1);
  flags.set("-pps", "all sequences share one prompt", bench.shared_prompt);
  flags.add("--output-format FORMAT", "md (default) or jsonl",
            [&bench](const std::string& text) { bench.format = one_of(text, {"md", "jsonl"}); });
  flags.set("--profile", "show on stderr where the time of each line's generation went", bench.profile);
  add_load_flags(flags, bench.load);
  flags.parse(arguments);

  const std::vector<Batch> batches = list_batches(bench);
  ModelOptions options = bench.load.options();
  options.with_tokenizer = false;
  options.engine.context = 1;
  int64_t all_tokens = bench.load.model.engine.context;
  for (const Batch& batch : batches) {
    options.engine.context = std::max(options.engine.context, batch.prompt + batch.generated);
    options.engine.sequences = std::max(options.engine.sequences, batch.sequences);
    options.engine.pool_tokens =
        std::max(options.engine.pool_tokens, int64_t{batch.prompt + batch.generated} * batch.sequences);
    all_tokens = std::max(all_tokens, batch.tokens());
  }
  Model model(options);
  note(model.description());
  Workload workload(model);
  workload.time({workload.extended({}, std::min(model.context(), 16))}, 0, 0);  // a warm-up

  if (bench.format == "md") {
    print(
        "|    PP |     TG |    B |   N_KV |   T_PP s | S_PP t/s |   T_TG s | S_TG t/s |      T s |    S t/s |\n"
        "|-------|--------|------|--------|----------|----------|----------|----------|----------|----------|\n");
  }
  for (const Batch& batch : batches) {
    model.engine().clear_cache();
    print(result_line(bench, all_tokens, model.gpu_layers(), batch, measure(workload, batch, bench.shared_prompt)));
    if (bench.profile) print_stderr(describe(model.backend().take_profile(), model.backend().measure_peak_rates()));
  }
}

}  // namespace quern::cli
