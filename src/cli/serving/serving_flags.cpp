#include "cli/serving/serving_flags.h"

#include "base/error.h"
#include "cli/flags/reply_flags.h"
#include "cli/flags/speculation_flags.h"
#include "cli/flags/values.h"

namespace quern::cli {
namespace {

constexpr int64_t kDefaultCacheBytes = int64_t{8192} << 20;
// Mean pooling and the scoring of prompts want an output for every token, so this bounds their steps.
constexpr int kMinStepOutputs = 32;

void add_name_flags(Flags& flags, server::ServiceOptions& service) {
  flags.heading("Names");
  flags.add("-a, --alias NAME,...", "the model's names; responses have the first (default: its file's)",
            [&service](const std::string& text) {
              service.aliases = to_words(text);
              service.name = service.aliases.empty() ? "" : service.aliases.front();
              std::erase(service.aliases, service.name);
            });
  flags.keeps_one_value();
  flags.add("--tags LIST", "words that /v1/models lists with the model",
            [&service](const std::string& text) { service.tags = to_words(text); });
}

void add_batching_flags(Flags& flags, ServingFlags& serve, int sequences) {
  EngineOptions& engine = serve.load.model.engine;
  engine.sequences = sequences;
  engine.step_outputs = kMinStepOutputs;
  engine.cache_bytes = kDefaultCacheBytes;
  flags.heading("Batching and cache");
  // Added before the flag of this name that other commands ignore, so it takes that one's place.
  flags.add("--parallel, -np N", fmt::format("sequences that run at once (default: {})", sequences),
            [&engine, sequences](const std::string& text) {
              const int64_t count = to_integer(text, -1, 1024);
              engine.sequences = count > 0 ? count : sequences;
            });
  flags.add("--pool-size N", "positions that running sequences share (default: as -c)",
            [&engine](const std::string& text) { engine.pool_tokens = to_integer(text, 0); });
  flags.add("-cram, --cache-ram MIB", "more room for the prefix cache, if free (default: 8192); -1 for no limit",
            [&engine](const std::string& text) {
              const int64_t size = to_integer(text, -1);
              engine.cache_bytes = size < 0 ? std::numeric_limits<int64_t>::max() : size << 20;
            });
  flags.add("--cache-dir FOLDER", "keep the prefix cache there between runs", serve.cache_dir);
  flags.add("--cache-dir-size MIB", "room for all the caches in that folder (default: 32768)",
            [&serve](const std::string& text) { serve.cache_dir_bytes = to_integer(text, 0) << 20; });
}

void add_reply_flags(Flags& flags, ServingFlags& serve) {
  flags.heading("Replies");
  flags.add("-n, --predict, --n-predict N", "the most tokens, unless a request says (default: -1, no limit)",
            serve.service.max_tokens, -1);
  flags.add("-r, --reverse-prompt TEXT", "a stop string, unless a request has its own; may be repeated",
            [&serve](const std::string& text) { serve.service.stops.push_back(unescape(text)); });
  flags.set("--ignore-eos", "never let the model end a reply, unless a request says", serve.service.ignore_eos);
  flags.set("-sp, --special", "show control tokens", serve.service.show_control);
  flags.set("--spm-infill", "to fill in a text, give the model its suffix first", serve.service.infill_suffix_first);
  serve.chat_template.add_to(flags);
  add_pooling_flag(flags, serve.service.pooling);
  flags.set("--embedding, --embeddings", "give embeddings even if the model is no embedder", serve.service.embeddings);
  flags.set("--rerank, --reranking", "fail at the start unless the model is a reranker", serve.reranks);
  flags.set("--truncate", "cut a text to embed or rerank that is too long, unless a request says",
            serve.service.truncate);
  flags.set("--lora-init-without-apply", "start every LoRA adapter at the scale 0", serve.adapters_start_off);
  flags.set("--no-cache-prompt", "compute each prompt whole, unless a request says", serve.service.cache_prompt, false);
  flags.set("--no-prefill-assistant", "answer a last assistant message instead of continuing it", serve.service.prefill,
            false);
  flags.heading("");
  flags.set("--cache-prompt", "", serve.service.cache_prompt);
  flags.set("--prefill-assistant", "", serve.service.prefill);
}

}  // namespace

void ServingFlags::add_to(Flags& flags, int sequences) {
  add_name_flags(flags, service);
  add_batching_flags(flags, *this, sequences);
  add_reply_flags(flags, *this);
  sampling.add_to(flags, service.sampling, &service.random_seed);
  add_speculation_flags(flags, load.model);
  add_projector_flags(flags, load.model.projector);
  flags.add("--media-path FOLDER", "let requests name its files as pictures, with file://",
            [this](const std::string& text) {
              if (!std::filesystem::is_directory(text)) fail("{} is not a folder", text);
              service.media_folder = text;
            });
  add_load_flags(flags, load);
}

void ServingFlags::finish() {
  for (AdapterSource& adapter : load.model.adapters) adapter.scale = adapters_start_off ? 0 : adapter.scale;
  service.template_variables = chat_template.variables.dump();
  service.reasoning = chat_template.reasoning;
  service.chat_template = chat_template.read();
  service.infill_window = load.batch.logical;
}

}  // namespace quern::cli
