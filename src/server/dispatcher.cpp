#include "server/dispatcher.h"

#include <algorithm>
#include <array>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <future>

#include "server/routes/ollama.h"
#include "text/jinja/budget.h"

namespace quern::server {
namespace {

// A job keeps little of its request but the tools and the grammar.
constexpr int64_t kKeptBytesPerByte = 4;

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
    {"/api/chat", Api::kOllama, ollama_chat},
    {"/api/generate", Api::kOllama, ollama_generate},
    {"/api/embed", Api::kOllama, ollama_embed},
    {"/api/embeddings", Api::kOllama, ollama_embedding},
});

}  // namespace

std::string_view without_version(std::string_view path) { return path.starts_with("/v1/") ? path.substr(3) : path; }

const Route* find_route(std::string_view path) {
  for (const std::string_view spelling : {path, without_version(path)}) {
    const auto* found = std::ranges::find(kPostRoutes, spelling, &Route::path);
    if (found != kPostRoutes.end()) return found;
  }
  return nullptr;
}

struct Dispatcher::Threads {
  // Each client holds a copy of the ticket.
  std::shared_ptr<std::promise<void>> all_gone = std::make_shared<std::promise<void>>();
  std::shared_ptr<void> ticket{nullptr, [promise = all_gone](void*) { promise->set_value(); }};
  boost::asio::thread_pool output{1};          // formats what the runtimes generate
  boost::asio::thread_pool workers{kWorkers};  // parse, render and tokenize
};

Dispatcher::Dispatcher(Models& models) : models_(models), threads_(std::make_unique<Threads>()) {}

Dispatcher::~Dispatcher() {
  threads_->ticket.reset();
  threads_->all_gone->get_future().wait();
}

void Dispatcher::post(const Route& route, std::string body, std::string_view key, ModelWish wish, Client client) {
  const auto shared = std::make_shared<Client>(std::move(client));
  work(shared, [this, &route, key, shared, wish = std::move(wish), text = std::move(body)]() mutable {
    const auto json = std::make_shared<const Json>(parse_body(text, shared->memory, route.takes_list));
    const Field fields(route.takes_list ? nullptr : json.get());
    if (fields["model"].is_text()) wish.name = fields["model"].text();
    if (route.api == Api::kOllama) {
      wish.keep_alive = read_keep_alive(fields["keep_alive"]);
      if (std::optional<std::string> reply = unloading_reply(route.path, fields))
        return models_.unload(wish.name, [shared, reply = std::move(*reply)] { shared->answer(reply); });
    }
    work_with_model(wish, shared, [this, &route, key, shared, json, bytes = std::ssize(text)] {
      answer(route, *json, bytes, key, *shared);
    });
  });
}

void Dispatcher::work(const std::shared_ptr<Client>& client, std::function<void()> answer) {
  if (!client->ticket) client->ticket = threads_->ticket;
  boost::asio::post(threads_->workers, [client, answer = std::move(answer)] {
    const std::shared_ptr<Exchange> exchange = client->exchange;
    if (exchange->gone()) return;
    const jinja::Budget::Watch watch([&exchange] { return !exchange->gone(); });
    try {
      answer();
    } catch (const std::exception&) {
      client->refuse(exchange->gone() ? HttpError::client_has_left() : HttpError::current(400));
    }
  });
}

void Dispatcher::work_with_model(const ModelWish& wish, const std::shared_ptr<Client>& client,
                                 std::function<void()> answer) {
  models_.acquire(wish, client, [this, client, answer = std::move(answer)] { work(client, answer); });
}

void Dispatcher::answer(const Route& route, const Json& body, int64_t body_bytes, std::string_view key,
                        Client& client) {
  const auto& [server, runtime] = *client.model;
  if (!route.takes_list) {
    client.owner = cache_owner(key, Field(&body)["cache_salt"]);
    client.adapter_scales = server.adapters.of_request(Field(&body)["lora"]);
  }
  RouteResult result = route.answer(server, Field(&body));
  if (!result.responder) return client.answer(std::move(result.body));
  result.responder->start(client, kKeptBytesPerByte * body_bytes, server.sequences, runtime,
                          [this](std::function<void()> next) { boost::asio::post(threads_->output, std::move(next)); });
}

}  // namespace quern::server
