#include <thread>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/values.h"
#include "cli/measure/bench_report.h"
#include "cli/measure/profile.h"
#include "cli/measure/workload.h"

namespace quern::cli {
namespace {

struct BenchFlags {
  std::vector<ModelSource> sources;
  hub::Request hub;  // what all repositories share
  std::vector<int> prompts = {512};
  std::vector<int> generations = {128};
  std::vector<BenchTest> both;
  std::vector<int> depths = {0};
  std::vector<int> threads = {0};
  std::vector<std::string> cpu_masks;
  std::vector<int> strict = {0};
  std::vector<int> polls = {ThreadConfig().poll};
  std::vector<int> logical_batches = {BatchSizes().logical};
  std::vector<int> physical_batches = {BatchSizes().physical};
  std::vector<WeightType> key_types;
  std::vector<WeightType> value_types;
  int repeats = 5;
  int delay = 0;
  bool warm_up = true;
  bool repack = true;
  bool profile = false;
  std::string format = "md";
  std::string isa;
  DeviceOptions device;
};

Flags::Handler for_each_item(Flags::Handler take) {
  return [take = std::move(take)](const std::string& text) { std::ranges::for_each(split(text, ','), take); };
}

void add_bench_flags(Flags& flags, BenchFlags& bench) {
  const auto cache_types = [](std::vector<WeightType>& types) {
    return for_each_item([&types](const std::string& text) { types.push_back(to_cache_type(text)); });
  };
  flags.heading("Tests (each takes a list: 1,2,3 or 1-8 or 0-512+128 or 1-64*2)");
  flags.add("-m, --model PATH", "a GGUF file, or a safetensors FOLDER[:QUANT]",
            for_each_item([&bench](const std::string& text) { bench.sources.push_back({.path = text}); }));
  flags.add("-hf, -hfr, --hf-repo NAME", "OWNER/REPO[:QUANT] on Hugging Face",
            for_each_item([&bench](const std::string& text) { bench.sources.push_back({.hub = {.repo = text}}); }));
  flags.add("-p, --n-prompt N", "tokens of a prompt; 0 for no such test (default: 512)", bench.prompts, 0);
  flags.add("-n, --n-gen N", "tokens to generate; 0 for no such test (default: 128)", bench.generations, 0);
  flags.add("-pg P,N", "a prompt and then generation, timed together", [&bench](const std::string& text) {
    const std::vector<int> sizes = to_integers(text, 0);
    if (sizes.size() != 2) fail("'{}' is not two numbers, such as 512,128", text);
    bench.both.push_back({sizes[0], sizes[1]});
  });
  flags.add("-d, --n-depth N", "tokens already in the context (default: 0)", bench.depths, 0);
  flags.add("-t, --threads N", "threads (default: one for each usable core)", bench.threads, -1);
  flags.add("-C, --cpu-mask HEX", "the CPUs to run on, a bit for each (default: all)",
            for_each_item([&bench](const std::string& text) {
              cpus_of_mask(text);
              bench.cpu_masks.push_back(text);
            }));
  flags.add("--cpu-strict N", "1 keeps each thread on one of those CPUs (default: 0)", bench.strict, 0);
  flags.add("--poll N", "how long idle threads stay awake, from 0 to 100 (default: 50)", bench.polls, 0);
  flags.add("-b, --batch-size N", "a step has at most this many tokens (default: 2048)", bench.logical_batches, 1);
  flags.add("-ub, --ubatch-size N", "and at most this many (default: 512)", bench.physical_batches, 1);
  flags.add("-ctk, --cache-type-k TYPE", "cached keys: f16 (default), q8_0 or q4_0", cache_types(bench.key_types));
  flags.add("-ctv, --cache-type-v TYPE", "cached values: f16 (default), q8_0 or q4_0", cache_types(bench.value_types));
  flags.heading("Method");
  flags.add("-r, --repetitions N", "times to run each test (default: 5)", bench.repeats, 1);
  flags.add("-o, --output FORMAT", "md (default), json, jsonl or csv",
            [&bench](const std::string& text) { bench.format = one_of(text, {"md", "json", "jsonl", "csv"}); });
  flags.add("--delay SECONDS", "wait before each test", bench.delay, 0);
  flags.set("--no-warmup", "do not begin a test with a short run that is not timed", bench.warm_up, false);
  flags.set("--profile", "show on stderr where the quickest run's time went", bench.profile);
  add_repack_flags(flags, bench.repack);
  add_hub_flags(flags, bench.hub);
  add_device_flags(flags, bench.device);
  add_general_flags(flags, bench.isa);
  // llama-bench gives a value to flags that elsewhere have none.
  for (const char* spelling :
       {"-fa, --flash-attn N", "-mmp, --mmap N", "-nkvo, --no-kv-offload N", "--numa TYPE", "--prio N", "--progress"}) {
    flags.ignore(spelling);
  }
}

// Each of `settings` once for each of `values`.
template <class Value, class Set>
void vary(std::vector<BenchSetting>& settings, const std::vector<Value>& values, Set set) {
  if (values.empty()) return;
  std::vector<BenchSetting> varied;
  for (const BenchSetting& setting : settings) {
    for (const Value& value : values) set(varied.emplace_back(setting), value);
  }
  settings = std::move(varied);
}

std::vector<BenchSetting> list_settings(const BenchFlags& bench) {
  std::vector<BenchSetting> settings(1);
  vary(settings, bench.sources, [&bench](BenchSetting& setting, const ModelSource& source) {
    setting.source = {source.path, bench.hub};
    setting.source.hub.repo = source.hub.repo;
  });
  vary(settings, bench.logical_batches, [](BenchSetting& setting, int size) { setting.batch.logical = size; });
  vary(settings, bench.physical_batches, [](BenchSetting& setting, int size) { setting.batch.physical = size; });
  vary(settings, bench.key_types, [](BenchSetting& setting, WeightType type) { setting.key_type = type; });
  vary(settings, bench.value_types, [](BenchSetting& setting, WeightType type) { setting.value_type = type; });
  vary(settings, bench.cpu_masks, [](BenchSetting& setting, const std::string& mask) {
    setting.cpu_mask = mask;
    setting.thread_config.cpus = cpus_of_mask(mask);
  });
  vary(settings, bench.strict, [](BenchSetting& setting, int strict) { setting.thread_config.strict = strict != 0; });
  vary(settings, bench.polls,
       [](BenchSetting& setting, int poll) { setting.thread_config.poll = std::min(poll, 100); });
  vary(settings, bench.threads, [](BenchSetting& setting, int threads) {
    if (threads > kMaxThreads) fail("-t: {} is out of range; the most is {}", threads, kMaxThreads);
    setting.thread_config.threads = threads;
    setting.thread_config = resolve_threads(setting.thread_config);
  });
  return settings;
}

std::vector<BenchTest> list_tests(const BenchFlags& bench) {
  std::vector<BenchTest> tests;
  for (const int depth : bench.depths) {
    for (const int prompt : bench.prompts) tests.push_back({prompt, 0, depth});
    for (const int generated : bench.generations) tests.push_back({0, generated, depth});
    for (const BenchTest& test : bench.both) tests.push_back({test.prompt, test.generated, depth});
  }
  std::erase_if(tests, [](const BenchTest& test) { return test.prompt == 0 && test.generated == 0; });
  if (tests.empty()) fail("there is nothing to measure, since -p and -n are both 0");
  return tests;
}

int longest_context(const std::vector<BenchTest>& tests) {
  int64_t longest = 0;
  for (const BenchTest& test : tests) longest = std::max(longest, int64_t{test.depth} + test.prompt + test.generated);
  if (longest > std::numeric_limits<int>::max()) fail("a test of {} tokens is more than can be held", longest);
  return longest;
}

// All tests take their depth from the start of `history`, so the engine computes it only once.
double run_once(Workload& workload, const std::vector<Token>& history, const BenchTest& test) {
  const std::vector<Token> start(history.begin(), history.begin() + test.depth);
  workload.prefill(start);
  // Without a prompt, the first generated token stands in for one.
  const int first_step = std::max(test.prompt, 1);
  return workload.time({workload.extended(start, first_step)}, test.depth, test.prompt + test.generated - first_step);
}

}  // namespace

void bench(Arguments arguments) {
  BenchFlags bench;
  Flags flags("quern bench (-m FILE | -hf OWNER/REPO) [flags]",
              "Measures tokens per second for every combination of the lists, as llama-bench does.");
  add_bench_flags(flags, bench);
  flags.parse(arguments);

  const std::vector<BenchTest> tests = list_tests(bench);
  const std::vector<BenchSetting> settings = list_settings(bench);
  BenchReport report(bench.format, settings);
  for (const BenchSetting& setting : settings) {
    Model model({.source = setting.source,
                 .cpu = {.thread_config = setting.thread_config, .isa = bench.isa},
                 .device = bench.device,
                 .engine = {.context = longest_context(tests),
                            .step_tokens = setting.batch.step_tokens(),
                            .key_type = setting.key_type,
                            .value_type = setting.value_type,
                            .repack = bench.repack},
                 .with_tokenizer = false});
    note(model.description());
    Workload workload(model);
    const std::vector<Token> history = workload.extended({}, std::ranges::max(bench.depths));
    for (const BenchTest& test : tests) {
      std::this_thread::sleep_for(std::chrono::seconds(bench.delay));
      const BenchTest short_test = {std::min(test.prompt, setting.batch.step_tokens()), std::min(test.generated, 1),
                                    test.depth};
      if (bench.warm_up) run_once(workload, history, short_test);
      Samples seconds;
      double quickest = std::numeric_limits<double>::infinity();
      std::vector<OpCost> profile;
      for (int repeat = 0; repeat < bench.repeats; ++repeat) {
        const double taken = run_once(workload, history, test);
        seconds.add(taken);
        if (taken < quickest) profile = model.backend().take_profile();
        quickest = std::min(quickest, taken);
      }
      report.add(model, setting, test, seconds);
      if (bench.profile) print_stderr(describe(profile, model.backend().measure_peak_rates()));
    }
  }
  report.finish();
}

}  // namespace quern::cli
