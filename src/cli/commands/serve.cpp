#include "base/bits.h"
#include "base/error.h"
#include "base/os/machine.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/access_flags.h"
#include "cli/flags/values.h"
#include "cli/ranks.h"
#include "cli/serving/hosted_model.h"
#include "cli/serving/local_shelf.h"
#include "pictures/decode.h"
#include "server/service.h"

namespace quern::cli {
namespace {

// Code, libraries, stacks and the model file's keys.
constexpr int64_t kProgramBytes = 64 << 20;

struct ServeFlags {
  ServingFlags model;
  server::HttpOptions http;
  TlsFlags tls;
  ShelfOptions shelf;
  server::PoolOptions pool;
  std::optional<int64_t> memory_margin;
};

void add_network_flags(Flags& flags, ServeFlags& serve) {
  server::ServiceOptions& service = serve.model.service;
  flags.heading("Server");
  flags.add("--host ADDRESS", "where to listen (default: 127.0.0.1)", serve.http.host);
  flags.add("--port N", "port (default: 8080); 0 takes a free one",
            [&serve](const std::string& text) { serve.http.port = to_integer(text, 0, 65535); });
  flags.add("--api-prefix PATH", "put this before every route, as in /llm",
            [&service](const std::string& text) { service.prefix = to_path_prefix(text); });
  serve.tls.add_to(flags);
  flags.add("-to, --timeout SECONDS", "how long a client may stall (default: 60)",
            [&serve](const std::string& text) { serve.http.timeout = std::chrono::seconds(to_integer(text, 1)); });
  flags.add("--queue N", "requests that may run or wait (default: 1024)", service.max_requests, 1);
  flags.set("--metrics", "serve /metrics", service.metrics);
  flags.set("--no-webui, --no-ui", "do not serve the chat page", service.page, false);
  flags.set("--no-slots", "do not serve /slots", service.slots, false);
  // Added before the flag of this name that other commands ignore, so it takes that one's place.
  flags.set("--verbose, -v, --log-verbose", "log every request, and not only those that are refused",
            log_settings().verbosity, Verbosity::kEveryRequest);
  add_access_flags(flags, service.access);
  flags.heading("");
  flags.set("--webui, --ui", "", service.page);
  flags.set("--slots", "", service.slots);
}

void add_pool_flags(Flags& flags, ServeFlags& serve) {
  server::PoolOptions& pool = serve.pool;
  flags.heading("Many models (without -m or -hf)");
  flags.add("--models-dir FOLDER", "also offer its GGUF files and subfolders", [&serve](const std::string& text) {
    if (!std::filesystem::is_directory(text)) fail("{} is not a folder", text);
    serve.shelf.folder = text;
  });
  flags.add("--models-preset FILE", "an INI file with flags for each model", serve.shelf.preset_file);
  flags.add("--models-max N", "models that are loaded at once (default: 4); 0 for no limit", pool.max_loaded, 0);
  flags.add("--models-memory MIB", "memory that they share (default: what is free, less the margin)",
            [&pool](const std::string& text) { pool.memory = to_integer(text, 1) << 20; });
  flags.add("--models-memory-margin MIB", "memory that they leave free (default: an eighth, at most 1024)",
            [&serve](const std::string& text) { serve.memory_margin = to_integer(text, 0) << 20; });
  flags.set("--no-models-autoload", "load a model only through /models/load", pool.autoload, false);
  flags.add("--sleep-idle-seconds N", "unload a model that is idle this long (default: -1, never)",
            [&pool](const std::string& text) {
              const int64_t seconds = to_integer(text, -1);
              pool.idle_time = seconds < 0 ? std::nullopt : std::optional(server::Seconds(seconds));
            });
  flags.heading("");
  flags.set("--models-autoload", "", pool.autoload);
}

void read_flags(Arguments arguments, ServeFlags& serve) {
  Flags flags(
      "quern serve [-m FILE | -hf OWNER/REPO] [flags]",
      "Serves llama-server's, OpenAI's, Anthropic's and Ollama's APIs, and a chat page. With no model, it offers\n"
      "all that are on this machine, and loads each when it is asked for.");
  add_network_flags(flags, serve);
  add_pool_flags(flags, serve);
  serve.model.add_to(flags);
  flags.read_environment(VariableScope::kServer);
  serve.shelf.given = flags.parse(arguments);

  serve.model.finish();
  serve.model.service.log = {note_if_room, log_settings().verbosity >= Verbosity::kEveryRequest};
  serve.http.tls = serve.tls.read();
}

void run(const ServeFlags& serve, server::HttpServer& http, server::HttpHandler& service) {
  http.drain_on_signals();
  if (!http.on_loopback() && serve.model.service.access.keys.empty())
    warn("without --api-key, anyone who can reach this port can use the model");
  const std::string& host = serve.http.host;
  note(fmt::format("listening on {}://{}:{}{}", serve.http.tls ? "https" : "http",
                   host.find(':') == std::string::npos ? host : "[" + host + "]", http.port(),
                   serve.model.service.prefix));
  http.run(service);
}

void serve_one(const ServeFlags& serve) {
  if (!serve.shelf.folder.empty() || !serve.shelf.preset_file.empty() || serve.pool.idle_time || serve.pool.memory > 0)
    warn("--models-dir, --models-preset, --models-memory and --sleep-idle-seconds have no effect with -m or -hf");
  ModelOptions options = serve.model.load.options();
  Ranks ranks(options);
  // A port that is taken should be reported before a long download, not after it.
  server::HttpServer http(serve.http);
  HostedModel hosted(serve.model, options);

  const server::ServedModel& model = hosted.service().context.model;
  const int64_t rest = kProgramBytes + server::service_bytes(model.tokenizer) + http.memory_limit() +
                       (model.vision != nullptr ? pictures::kDecodingBytes : 0);
  note(fmt::format("memory: at most {} MiB ({} for the weights, sequences and cache, {} for requests and the program)",
                   ceil_div(model.memory_limit + rest, 1 << 20), model.memory_limit >> 20, rest >> 20));
  run(serve, http, *server::make_service(hosted.service(), serve.http.host, http.on_loopback()));
  hosted.close();
  ranks.dismiss();
  exit_now(0);
}

void serve_many(ServeFlags& serve) {
  constexpr int64_t kMaxMargin = 1 << 30;
  if (Ranks::in_job()) fail("no model was named; under mpirun, give -m FILE or -hf OWNER/REPO");
  const int64_t free = available_memory();
  if (serve.pool.memory == 0) serve.pool.memory = free - serve.memory_margin.value_or(std::min(free / 8, kMaxMargin));
  if (serve.pool.memory <= 0) fail("--models-memory-margin leaves nothing of the {} MiB that are free", free >> 20);
  serve.pool.log = note_if_room;

  server::HttpServer http(serve.http);
  LocalShelf shelf(serve.model, serve.shelf);
  server::ModelPool pool(shelf, serve.pool);
  Names names;
  for (const server::ModelStatus& status : pool.list()) names.push_back(status.model.name);
  note(names.empty() ? "there are no models yet; 'quern pull OWNER/REPO' downloads one"
                     : fmt::format("models, which share {} MiB: {}", serve.pool.memory >> 20, joined(names)));
  run(serve, http,
      *server::make_service(pool, serve.model.service, serve.model.load.model.source.hub, serve.http.host,
                            http.on_loopback()));
  shelf.forget_parked_caches();
}

}  // namespace

void serve(Arguments arguments) {
  ServeFlags serve;
  read_flags(arguments, serve);
  return_large_blocks();
  serve.model.load.model.source.is_given() ? serve_one(serve) : serve_many(serve);
}

}  // namespace quern::cli
