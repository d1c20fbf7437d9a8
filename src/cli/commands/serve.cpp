#include "base/bits.h"
#include "base/error.h"
#include "base/os/machine.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/access_flags.h"
#include "cli/flags/reply_flags.h"
#include "cli/flags/sampling_flags.h"
#include "cli/flags/shared_flags.h"
#include "cli/flags/speculation_flags.h"
#include "cli/flags/template_flags.h"
#include "cli/flags/values.h"
#include "cli/ranks.h"
#include "cli/weights_summary.h"
#include "engine/cache_folder.h"
#include "pictures/decode.h"
#include "server/service.h"
#include "text/chat/chat_template.h"

namespace quern::cli {
namespace {

constexpr int kDefaultSequences = 16;
constexpr int64_t kDefaultCacheBytes = int64_t{8192} << 20;
constexpr int64_t kDefaultCacheDirBytes = int64_t{32768} << 20;
// Mean pooling and the scoring of prompts want an output for every token, so this bounds their steps.
constexpr int kMinStepOutputs = 32;
// Code, libraries, stacks and the model file's keys.
constexpr int64_t kProgramBytes = 64 << 20;

struct ServeFlags {
  LoadFlags load;
  SamplingFlags sampling;
  server::HttpOptions http;
  TlsFlags tls;
  server::ServiceOptions service;
  TemplateFlags chat_template;
  bool adapters_start_off = false;
  bool reranks = false;
  std::string cache_dir;
  int64_t cache_dir_bytes = kDefaultCacheDirBytes;
};

void add_network_flags(Flags& flags, ServeFlags& serve) {
  server::ServiceOptions& service = serve.service;
  flags.heading("Server");
  flags.add("--host ADDRESS", "where to listen (default: 127.0.0.1)", serve.http.host);
  flags.add("--port N", "port (default: 8080); 0 takes a free one",
            [&serve](const std::string& text) { serve.http.port = to_integer(text, 0, 65535); });
  flags.add("--api-prefix PATH", "put this before every route, as in /llm",
            [&service](const std::string& text) { service.prefix = to_path_prefix(text); });
  serve.tls.add_to(flags);
  flags.add("-a, --alias NAME,...", "the model's names; responses have the first (default: its file's)",
            [&service](const std::string& text) {
              service.aliases = to_words(text);
              service.name = service.aliases.empty() ? "" : service.aliases.front();
              std::erase(service.aliases, service.name);
            });
  flags.keeps_one_value();
  flags.add("--tags LIST", "words that /v1/models lists with the model",
            [&service](const std::string& text) { service.tags = to_words(text); });
  flags.add("-to, --timeout SECONDS", "how long a client may stall (default: 60)",
            [&serve](const std::string& text) { serve.http.timeout = std::chrono::seconds(to_integer(text, 1)); });
  flags.add("--queue N", "requests that may run or wait (default: 1024)", serve.service.max_requests, 1);
  flags.set("--metrics", "serve /metrics", serve.service.metrics);
  flags.set("--no-webui, --no-ui", "do not serve the chat page", serve.service.page, false);
  flags.set("--no-slots", "do not serve /slots", serve.service.slots, false);
  // Added before the flag of this name that other commands ignore, so it takes that one's place.
  flags.set("--verbose, -v, --log-verbose", "log every request, and not only those that are refused",
            log_settings().verbosity, Verbosity::kEveryRequest);
  add_access_flags(flags, service.access);
}

void add_batching_flags(Flags& flags, ServeFlags& serve) {
  EngineOptions& engine = serve.load.model.engine;
  engine.sequences = kDefaultSequences;
  engine.step_outputs = kMinStepOutputs;
  engine.cache_bytes = kDefaultCacheBytes;
  flags.heading("Batching and cache");
  // Added before the flag of this name that other commands ignore, so it takes that one's place.
  flags.add("--parallel, -np N", "sequences that run at once (default: 16)", [&engine](const std::string& text) {
    const int64_t count = to_integer(text, -1, 1024);
    engine.sequences = count > 0 ? count : kDefaultSequences;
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

void add_reply_flags(Flags& flags, ServeFlags& serve) {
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
  flags.set("--webui, --ui", "", serve.service.page);
  flags.set("--slots", "", serve.service.slots);
}

ServeFlags read_flags(Arguments arguments) {
  ServeFlags serve;
  Flags flags("quern serve (-m FILE | -hf OWNER/REPO) [flags]",
              "Serves llama-server's, OpenAI's and Anthropic's APIs, and a chat page.");
  add_network_flags(flags, serve);
  add_batching_flags(flags, serve);
  add_reply_flags(flags, serve);
  serve.sampling.add_to(flags, serve.service.sampling, &serve.service.random_seed);
  add_speculation_flags(flags, serve.load.model);
  add_projector_flags(flags, serve.load.model.projector);
  flags.add("--media-path FOLDER", "let requests name its files as pictures, with file://",
            [&serve](const std::string& text) {
              if (!std::filesystem::is_directory(text)) fail("{} is not a folder", text);
              serve.service.media_folder = text;
            });
  add_load_flags(flags, serve.load);
  flags.read_environment(VariableScope::kServer);
  flags.parse(arguments);

  for (AdapterSource& adapter : serve.load.model.adapters) adapter.scale = serve.adapters_start_off ? 0 : adapter.scale;
  server::ServiceOptions& service = serve.service;
  service.template_variables = serve.chat_template.variables.dump();
  service.reasoning = serve.chat_template.reasoning;
  service.chat_template = serve.chat_template.read();
  service.infill_window = serve.load.batch.logical;
  service.log = {note_if_room, log_settings().verbosity >= Verbosity::kEveryRequest};
  serve.http.tls = serve.tls.read();
  return serve;
}

server::ServedModel served(Model& model) {
  const WeightsSummary weights(model.file());
  return {model.view(), model.path().string(), weights.parameters, weights.bytes};
}

// Trouble with the cache's file costs only time, so it never stops the server.
void warn_on_failure(std::string_view consequence, const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    warn(fmt::format("{}: {}", consequence, error.what()));
  }
}

void announce(const ServeFlags& serve, Model& model, const server::HttpServer& http) {
  const int64_t engine = model.memory_limit();
  const int64_t rest = kProgramBytes + server::service_bytes(model.tokenizer()) + http.memory_limit() +
                       (model.view().vision != nullptr ? pictures::kDecodingBytes : 0);
  note(fmt::format("memory: at most {} MiB ({} for the weights, sequences and cache, {} for requests and the program)",
                   ceil_div(engine + rest, 1 << 20), engine >> 20, rest >> 20));
  if (!http.on_loopback() && serve.service.access.keys.empty()) {
    warn("without --api-key, anyone who can reach this port can use the model");
  }
  const std::string& host = serve.http.host;
  note(fmt::format("listening on {}://{}:{}{}", serve.http.tls ? "https" : "http",
                   host.find(':') == std::string::npos ? host : "[" + host + "]", http.port(), serve.service.prefix));
}

}  // namespace

void serve(Arguments arguments) {
  ServeFlags serve = read_flags(arguments);
  return_large_blocks();
  ModelOptions options = serve.load.options();
  Ranks ranks(options);
  // A port that is taken should be reported before a long download, not after it.
  server::HttpServer http(serve.http);
  Model model(options);
  note(model.description());
  serve.sampling.add_model_defaults(model, serve.service.sampling);
  if (serve.reranks && !model.program().pooler.reranks()) fail("--rerank was given, but this model is not a reranker");
  if (!model.program().is_encoder() && !serve.service.chat_template && !has_chat_template(model.file().metadata()))
    serve.service.chat_template = fallback_template();
  if (serve.service.name.empty()) {
    const std::string& repo = serve.load.model.source.hub.repo;
    serve.service.name = repo.empty() ? model.path().filename().string() : repo;
  }
  std::optional<CacheFolder> cache;
  if (!serve.cache_dir.empty()) {
    cache.emplace(model.engine(), serve.cache_dir, model.path().filename().string(), serve.cache_dir_bytes);
    warn_on_failure("the saved cache is not used", [&] { cache->load(); });
  }

  auto service = server::make_service(served(model), serve.service, serve.http.host, http.on_loopback());
  http.drain_on_signals();
  announce(serve, model, http);
  http.run(*service);
  service.reset();
  if (cache) warn_on_failure("the cache was not saved", [&] { cache->save(); });
  ranks.dismiss();
  exit_now(0);
}

}  // namespace quern::cli
