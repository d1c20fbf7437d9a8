#include "server/service.h"

#include <fmt/core.h>

#include "server/dispatcher.h"
#include "server/models/listings.h"
#include "server/models/pool_routes.h"
#include "server/page.h"
#include "server/routes/ollama.h"

namespace quern::server {
namespace {

// The routes about models, as against those that a model answers.
enum class Action { kTags, kRunning, kShow, kPull, kDelete, kList, kOne, kLoad, kUnload, kDownload, kWatch, kInspect };

struct ModelRoute {
  std::string_view method;
  std::string_view path;
  Action action;
};

constexpr ModelRoute kModelRoutes[] = {
    {"GET", "/api/tags", Action::kTags},
    {"GET", "/api/ps", Action::kRunning},
    {"POST", "/api/show", Action::kShow},
    // The rest are only for a pool.
    {"POST", "/api/pull", Action::kPull},
    {"DELETE", "/api/delete", Action::kDelete},
    {"GET", "/models", Action::kList},
    {"POST", "/models", Action::kDownload},
    {"DELETE", "/models", Action::kDelete},
    {"POST", "/models/load", Action::kLoad},
    {"POST", "/models/unload", Action::kUnload},
    {"GET", "/models/sse", Action::kWatch},
    {"GET", "/props", Action::kInspect},
    {"GET", "/lora-adapters", Action::kInspect},
    {"GET", "/slots", Action::kInspect},
    {"GET", "/metrics", Action::kInspect},
};

constexpr std::string_view kModelPrefix = "/models/";

ModelWish wish_in_query(const HttpRequest& request) {
  const std::optional<std::string> autoload = request.parameter("autoload");
  return {request.parameter("model").value_or(""),
          autoload ? std::optional(*autoload == "true" || *autoload == "1") : std::nullopt};
}

class Service final : public HttpHandler {
 public:
  Service(ModelService model, std::string_view host, bool on_loopback)
      : options_(model.context.options),
        access_(options_.access, std::string(host), on_loopback),
        only_(model),
        only_models_(model),
        models_(*only_models_) {}

  Service(ModelPool& pool, const ServiceOptions& options, const hub::Request& hub, std::string_view host,
          bool on_loopback)
      : options_(options),
        access_(options_.access, std::string(host), on_loopback),
        pool_(&pool),
        pool_routes_(std::in_place, pool, hub),
        models_(pool) {}

  std::optional<HttpResponse> screen(const HttpRequest& head, Headers& common) override {
    try {
      common.emplace_back("X-Content-Type-Options", "nosniff");
      access_.check_origin(head, common);
      std::optional<HttpResponse> response = head.method == "OPTIONS" ? access_.preflight(head) : answer_at_once(head);
      if (response) log_of(head).answered(response->status);
      return response;
    } catch (const HttpError& error) {
      return reject(head, error);
    }
  }

  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override {
    const std::optional<Action> action = action_of(request);
    if (action == Action::kWatch) return pool_routes_->watch(std::move(exchange));
    Client client = {.exchange = std::move(exchange),
                     .api = api_of(request),
                     .memory = std::move(request.memory),
                     .queue_slot = Reservation(queue_slots_),
                     .log = log_of(request)};
    if (!client.queue_slot.resize(1))
      return client.refuse({429, fmt::format("the queue is full, with {} requests", options_.max_requests)});
    if (!action) {
      return dispatcher_.post(*find_route(path_of(request)), std::move(request.body), access_.check_key(request),
                              wish_in_query(request), std::move(client));
    }
    const auto shared = std::make_shared<Client>(std::move(client));
    dispatcher_.work(shared, [this, action, shared, kept = std::make_shared<HttpRequest>(std::move(request))] {
      act(*action, kept, shared);
    });
  }

  bool takes_pictures() const override { return !only_ || only_->context.model.vision != nullptr; }

  void drain() override {
    if (pool_routes_) pool_routes_->end_watches();
  }

  HttpResponse refuse(const HttpRequest& head, int status, const std::string& reason) override {
    return reject(head, {status, reason});
  }

 private:
  RequestLog log_of(const HttpRequest& request) const { return {options_.log, request}; }

  // Empty for a path outside the prefix.
  std::string_view path_of(const HttpRequest& request) const {
    std::string_view path = request.path;
    return take_prefix(path, options_.prefix) ? path : "";
  }

  Api api_of(const HttpRequest& request) const {
    if (const Route* route = find_route(path_of(request))) return route->api;
    if (path_of(request).starts_with("/api/")) return Api::kOllama;
    if (request.header("anthropic-version")) return Api::kAnthropic;
    return path_of(request).starts_with("/v1/") ? Api::kOpenAi : Api::kLlama;
  }

  std::optional<Action> action_of(const HttpRequest& request) const {
    const std::string_view path = without_version(path_of(request));
    const std::string_view method = request.method == "HEAD" ? "GET" : std::string_view(request.method);
    for (const ModelRoute& route : kModelRoutes) {
      if (route.method != method || route.path != path || (only_ && route.action >= Action::kPull)) continue;
      if (route.action != Action::kWatch || request.method == "GET") return route.action;
    }
    return !only_ && method == "GET" && path.starts_with(kModelPrefix) ? std::optional(Action::kOne) : std::nullopt;
  }

  HttpResponse reject(const HttpRequest& head, const HttpError& error) const {
    log_of(head).refused(error);
    return error.response(api_of(head));
  }

  // Nothing for a request that may go on to a worker.
  std::optional<HttpResponse> answer_at_once(const HttpRequest& head) const {
    const std::string_view path = without_version(path_of(head));
    const bool reads = head.method == "GET" || head.method == "HEAD";
    if (reads && path == "/health") return health();
    if (std::optional<HttpResponse> response = reads ? page(head) : std::nullopt) return response;
    access_.check_key(head);
    if (reads && path == "/api/version") return HttpResponse{.body = to_text({{"version", kOllamaVersion}})};
    if (const std::optional<Action> action = action_of(head)) {
      if (action == Action::kPull || action == Action::kDownload || action == Action::kDelete)
        access_.check_may_manage(head);
      return std::nullopt;
    }
    if (reads && only_) return inspect(*only_, head);
    if (head.method != "POST" || find_route(path_of(head)) == nullptr) throw no_route(head);
    return std::nullopt;
  }

  HttpResponse health() const {
    try {
      if (only_) only_->context.model.engine.files().check_unchanged();
    } catch (const Error&) {
      // Anyone may ask, so the path is left out.
      throw HttpError(503, "the model's file has changed since it was loaded; restart the server");
    }
    return {.body = R"({"status":"ok"})"};
  }

  HttpResponse slots(const ModelService& model, const HttpRequest& request) const {
    if (!options_.slots) throw HttpError(501, "/slots is off; start the server without --no-slots");
    const Metrics metrics = model.runtime.metrics();
    if (metrics.running >= model.context.sequences && request.parameter("fail_on_no_slot"))
      throw HttpError(503, "no slot is free");
    return {.body = describe_slots(model.context, metrics.sequences, cache_owner(access_.check_key(request), Field()))};
  }

  HttpError no_route(const HttpRequest& request) const {
    const std::string_view path = path_of(request);
    if (find_route(path) != nullptr) return {405, fmt::format("{} takes only POST", request.path)};
    if (request.method == "POST" && path.starts_with("/slots/"))
      return {501, "slots cannot be saved, restored or erased; --cache-dir keeps the prefix cache between runs"};
    if (only_ && (path == "/api/pull" || path == "/api/delete"))
      return {501, "this server has one model; start it with none to pull and delete them"};
    return {404, fmt::format("there is no route {} {}", request.method, request.path)};
  }

  std::optional<HttpResponse> page(const HttpRequest& request) const {
    if (!options_.page) return std::nullopt;
    // The page's links are relative, so they need the final slash.
    if (request.path == options_.prefix) return HttpResponse{302, "", "", {{"Location", options_.prefix + "/"}}};
    return page_response(path_of(request));
  }

  // The GET routes of a loaded model.
  HttpResponse inspect(const ModelService& model, const HttpRequest& request) const {
    const std::string_view path = without_version(path_of(request));
    const ServerContext& server = model.context;
    if (path == "/props") return {.body = describe_properties(server)};
    if (path == "/models") return {.body = describe_models(server)};
    if (path.starts_with(kModelPrefix)) return {.body = describe_model(server)};
    if (path == "/lora-adapters") return {.body = server.adapters.describe()};
    if (path == "/slots") return slots(model, request);
    if (path != "/metrics") throw no_route(request);
    if (!options_.metrics) throw HttpError(501, "metrics are off; start the server with --metrics");
    return {.body = describe_metrics(model.runtime.metrics()),
            .content_type = "text/plain; version=0.0.4",
            .headers = {{"Process-Start-Time-Unix", std::to_string(server.started)}}};
  }

  Json router_list() {
    Json data = Json::array();
    for (const std::vector<ModelStatus>& group : {models_.list(), pool_routes_->downloads()}) {
      for (const ModelStatus& status : group) data.push_back(router_entry(status, facts_));
    }
    return {{"object", "list"}, {"data", std::move(data)}};
  }

  Json router_properties() const {
    return {{"role", "router"},
            {"max_instances", pool_->options().max_loaded},
            {"models_autoload", pool_->options().autoload},
            {"models_memory", pool_->options().memory},
            {"webui", options_.page},
            {"build_info", options_.fingerprint}};
  }

  // On a worker.
  void act(Action action, const std::shared_ptr<HttpRequest>& request, const std::shared_ptr<Client>& client) {
    const Json json = request->body.empty() ? Json::object() : parse_body(request->body, client->memory);
    const Field body(&json);
    const ModelWish wish = wish_in_query(*request);
    const std::string name = body.either({"model", "name"}).text_or(wish.name);
    const std::string_view path = without_version(path_of(*request));
    const std::string success = R"({"success":true})";
    switch (action) {
      case Action::kTags: return client->answer(to_text(ollama_tags(models_.list(), facts_)));
      case Action::kRunning: return client->answer(to_text(ollama_running(models_.list(), facts_)));
      case Action::kShow:
        return client->answer(to_text(ollama_show(models_.find(name), facts_, body["verbose"].flag_or(false))));
      case Action::kPull: return pool_routes_->pull(name, body["stream"].flag_or(true), client);
      case Action::kDownload: return pool_routes_->start_download(name, *client);
      case Action::kDelete: return pool_routes_->remove(name, client);
      case Action::kList: return client->answer(to_text(router_list()));
      case Action::kOne:
        return client->answer(
            to_text(router_entry(models_.find(percent_decoded(path.substr(kModelPrefix.size()))), facts_)));
      case Action::kLoad: pool_->load(name); return client->answer(success);
      case Action::kUnload: return models_.unload(name, [client, success] { client->answer(success); });
      case Action::kWatch:
      case Action::kInspect:
        if (name.empty() && path == "/props") return client->answer(to_text(router_properties()));
        dispatcher_.work_with_model(wish, client,
                                    [this, request, client] { client->answer(inspect(*client->model, *request)); });
    }
  }

  ServiceOptions options_;
  AccessControl access_;
  Quota queue_slots_{options_.max_requests};
  FactsCache facts_;
  // Either these two are set, or the next two.
  std::optional<ModelService> only_;
  std::optional<OneModel> only_models_;
  ModelPool* pool_ = nullptr;
  std::optional<PoolRoutes> pool_routes_;
  Models& models_;
  Dispatcher dispatcher_{models_};
};

}  // namespace

int64_t service_bytes(const Tokenizer& tokenizer) {
  // A worker may hold a template's output and a grammar in the making; each token is in several tables.
  constexpr int64_t kWorkerBytes = 32 << 20;
  constexpr int64_t kTokenBytes = 256;
  return Dispatcher::kWorkers * kWorkerBytes + kTokenBytes * tokenizer.size() + ScoreCache::kMaxBytes;
}

std::unique_ptr<HttpHandler> make_service(ModelService model, std::string_view host, bool on_loopback) {
  return std::make_unique<Service>(model, host, on_loopback);
}

std::unique_ptr<HttpHandler> make_service(ModelPool& pool, const ServiceOptions& options, const hub::Request& hub,
                                          std::string_view host, bool on_loopback) {
  return std::make_unique<Service>(pool, options, hub, host, on_loopback);
}

}  // namespace quern::server
