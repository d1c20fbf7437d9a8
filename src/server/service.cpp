#include "server/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include "base/strings.h"
#include "server/page.h"
#include "server/routes/routes.h"
#include "text/jinja/budget.h"

namespace quern::server {
namespace {

// Several, so that one enormous prompt does not hold up the others.
constexpr int kWorkers = 4;
// A job keeps little of its request but the tools and the grammar.
constexpr int64_t kKeptBytesPerByte = 4;

struct Route {
  std::string_view path;
  Api api;
  RouteResult (*answer)(const ServerContext&, const Field& body);
  bool takes_list = false;
};

// Each also answers under /v1, where llama-server's /completions and /embeddings give way to OpenAI's.
constexpr auto kPostRoutes = std::to_array<Route>({
    {"/chat/completions", Api::kOpenAi, chat_completions},
    {"/chat/completions/input_tokens", Api::kOpenAi, count_chat_tokens},
    {"/v1/completions", Api::kOpenAi, text_completions},
    {"/v1/embeddings", Api::kOpenAi, openai_embeddings},
    {"/responses", Api::kResponses, responses},
    {"/responses/input_tokens", Api::kResponses, count_response_tokens},
    {"/messages", Api::kAnthropic, messages},
    {"/messages/count_tokens", Api::kAnthropic, count_tokens},
    {"/completion", Api::kLlama, llama_completion},
    {"/completions", Api::kLlama, llama_completion},
    {"/infill", Api::kLlama, infill},
    {"/embedding", Api::kLlama, llama_embeddings},
    {"/embeddings", Api::kLlama, llama_embeddings},
    {"/rerank", Api::kLlama, rerank},
    {"/reranking", Api::kLlama, rerank},
    {"/lora-adapters", Api::kLlama, set_adapter_scales, true},
    {"/tokenize", Api::kLlama, tokenize},
    {"/detokenize", Api::kLlama, detokenize},
    {"/apply-template", Api::kLlama, apply_template},
});

std::string_view without_version(std::string_view path) { return path.starts_with("/v1/") ? path.substr(3) : path; }

const Route* find_route(std::string_view path) {
  for (const std::string_view spelling : {path, without_version(path)}) {
    const auto* found = std::ranges::find(kPostRoutes, spelling, &Route::path);
    if (found != kPostRoutes.end()) return found;
  }
  return nullptr;
}

std::optional<HttpResponse> page_response(std::string_view path) {
  for (const auto& [name, text] : page_files()) {
    if (!path.starts_with('/') || name != (path == "/" ? "index.html" : path.substr(1))) continue;
    const char* type = name.ends_with(".html") ? "html" : name.ends_with(".css") ? "css" : "javascript";
    // Whatever a model or a user writes, the page can neither run it nor fetch anything from elsewhere.
    const char* policy =
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
    return HttpResponse{200,
                        std::string(text),
                        fmt::format("text/{}; charset=utf-8", type),
                        {{"Content-Security-Policy", policy}, {"Cache-Control", "no-cache"}}};
  }
  return std::nullopt;
}

class Service final : public HttpHandler {
 public:
  Service(const ServedModel& model, ServiceOptions options, std::string_view host, bool on_loopback)
      : server_(model, std::move(options)),
        access_(server_.options.access, std::string(host), on_loopback),
        queue_slots_(server_.options.max_requests),
        output_(1),
        runtime_(model),
        workers_(kWorkers) {}

  // Neither pool may start a job on a runtime that is stopping.
  ~Service() override {
    for (boost::asio::thread_pool* pool : {&workers_, &output_}) {
      pool->stop();
      pool->join();
    }
  }

  std::optional<HttpResponse> screen(const HttpRequest& head, Headers& common) override {
    try {
      common.emplace_back("X-Content-Type-Options", "nosniff");
      access_.check_origin(head, common);
      if (head.method == "OPTIONS" || head.method == "GET" || head.method == "HEAD") {
        HttpResponse response = head.method == "OPTIONS" ? access_.preflight(head) : get(head);
        log_of(head).answered(response.status);
        return response;
      }
      access_.check_key(head);
      if (head.method != "POST" || find_route(path_of(head)) == nullptr) throw no_route(head);
      return std::nullopt;
    } catch (const HttpError& error) {
      return reject(head, error);
    }
  }

  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override {
    const Route& route = *find_route(path_of(request));
    const auto client = std::make_shared<Client>(
        Client{std::move(exchange), route.api, std::move(request.memory), Reservation(queue_slots_), log_of(request)});
    if (!client->queue_slot.resize(1)) {
      const auto reason = fmt::format("the queue is full, with {} requests", server_.options.max_requests);
      return client->exchange->send(refuse(request, 429, reason));
    }
    boost::asio::post(workers_, [this, &route, client, key = access_.check_key(request),
                                 body = std::move(request.body)] { prepare(route, key, body, std::move(*client)); });
  }

  bool takes_pictures() const override { return server_.model.vision != nullptr; }

  HttpResponse refuse(const HttpRequest& head, int status, const std::string& reason) override {
    return reject(head, {status, reason});
  }

 private:
  RequestLog log_of(const HttpRequest& request) const { return {server_.options.log, request}; }

  // Empty for a path outside the prefix.
  std::string_view path_of(const HttpRequest& request) const {
    std::string_view path = request.path;
    return take_prefix(path, server_.options.prefix) ? path : "";
  }

  Api api_of(const HttpRequest& request) const {
    if (const Route* route = find_route(path_of(request))) return route->api;
    if (request.header("anthropic-version")) return Api::kAnthropic;
    return path_of(request).starts_with("/v1/") ? Api::kOpenAi : Api::kLlama;
  }

  HttpResponse reject(const HttpRequest& head, const HttpError& error) const {
    log_of(head).refused(error);
    return error.response(api_of(head));
  }

  HttpResponse health() const {
    try {
      server_.model.engine.files().check_unchanged();
    } catch (const Error&) {
      // Anyone may ask, so the path is left out.
      throw HttpError(503, "the model's file has changed since it was loaded; restart the server");
    }
    return {.body = R"({"status":"ok"})"};
  }

  HttpResponse slots(const HttpRequest& request, std::string_view key) const {
    if (!server_.options.slots) throw HttpError(501, "/slots is off; start the server without --no-slots");
    const Metrics metrics = runtime_.metrics();
    if (metrics.running >= server_.sequences && request.query.find("fail_on_no_slot") != std::string::npos)
      throw HttpError(503, "no slot is free");
    return {.body = describe_slots(server_, metrics.sequences, cache_owner(key, Field()))};
  }

  HttpError no_route(const HttpRequest& request) const {
    if (find_route(path_of(request)) != nullptr) return {405, fmt::format("{} takes only POST", request.path)};
    if (request.method == "POST" && path_of(request).starts_with("/slots/"))
      return {501, "slots cannot be saved, restored or erased; --cache-dir keeps the prefix cache between runs"};
    return {404, fmt::format("there is no route {} {}", request.method, request.path)};
  }

  std::optional<HttpResponse> page(const HttpRequest& request) const {
    if (!server_.options.page) return std::nullopt;
    // The page's links are relative, so they need the final slash.
    if (request.path == server_.options.prefix)
      return HttpResponse{302, "", "", {{"Location", server_.options.prefix + "/"}}};
    return page_response(path_of(request));
  }

  HttpResponse get(const HttpRequest& request) const {
    const std::string_view path = without_version(path_of(request));
    if (path == "/health") return health();
    if (std::optional<HttpResponse> response = page(request)) return std::move(*response);
    const std::string_view key = access_.check_key(request);
    if (path == "/props") return {.body = describe_properties(server_)};
    if (path == "/models") return {.body = describe_models(server_)};
    if (path.starts_with("/models/")) return {.body = describe_model(server_)};
    if (path == "/lora-adapters") return {.body = server_.adapters.describe()};
    if (path == "/slots") return slots(request, key);
    if (path != "/metrics") throw no_route(request);
    if (!server_.options.metrics) throw HttpError(501, "metrics are off; start the server with --metrics");
    return {.body = describe_metrics(runtime_.metrics()),
            .content_type = "text/plain; version=0.0.4",
            .headers = {{"Process-Start-Time-Unix", std::to_string(server_.started)}}};
  }

  void prepare(const Route& route, std::string_view key, const std::string& text, Client client) {
    const std::shared_ptr<Exchange> exchange = client.exchange;
    if (exchange->gone()) return;
    const RequestLog log = client.log;
    const jinja::Budget::Watch watch([&exchange] { return !exchange->gone(); });
    try {
      RouteResult answer = [&] {
        const Json body = parse_body(text, client.memory, route.takes_list);
        if (!route.takes_list) {
          client.owner = cache_owner(key, Field(&body)["cache_salt"]);
          client.adapter_scales = server_.adapters.of_request(Field(&body)["lora"]);
        }
        return route.answer(server_, Field(&body));
      }();
      if (!answer.responder) {
        log.answered();
        return exchange->send({.body = std::move(answer.body)});
      }
      answer.responder->start(std::move(client), kKeptBytesPerByte * std::ssize(text), server_.sequences, runtime_,
                              [this](std::function<void()> work) { boost::asio::post(output_, std::move(work)); });
    } catch (const std::exception&) {
      const HttpError error = exchange->gone() ? HttpError::client_has_left() : HttpError::current(400);
      log.refused(error);
      exchange->send(error.response(route.api));
    }
  }

  ServerContext server_;
  AccessControl access_;
  Quota queue_slots_;
  boost::asio::thread_pool output_;  // formats what the runtime generates
  Runtime runtime_;
  boost::asio::thread_pool workers_;  // parse, render and tokenize
};

}  // namespace

int64_t service_bytes(const Tokenizer& tokenizer) {
  // A worker may hold a template's output and a grammar in the making; each token is in several tables.
  constexpr int64_t kWorkerBytes = 32 << 20;
  constexpr int64_t kTokenBytes = 256;
  return kWorkers * kWorkerBytes + kTokenBytes * tokenizer.size() + ScoreCache::kMaxBytes;
}

std::unique_ptr<HttpHandler> make_service(const ServedModel& model, ServiceOptions options, std::string_view host,
                                          bool on_loopback) {
  return std::make_unique<Service>(model, std::move(options), host, on_loopback);
}

}  // namespace quern::server
