// Takes a request's body through its route to a model, whether it came from a socket or from this process.
#pragma once

#include <functional>
#include <memory>

#include "server/models/models.h"
#include "server/routes/routes.h"

namespace quern::server {

struct Route {
  std::string_view path;
  Api api;
  RouteResult (*answer)(const ServerContext&, const Field& body);
  bool takes_list = false;
};

// Among those that take a POST and need a model. Null if there is none.
const Route* find_route(std::string_view path);
std::string_view without_version(std::string_view path);

// A request is prepared on a worker, run on its model's engine thread and formatted on the output thread.
class Dispatcher {
 public:
  // Several, so that one enormous prompt does not hold up the others.
  static constexpr int kWorkers = 4;

  // `models` must outlive it.
  explicit Dispatcher(Models& models);
  // Waits for every request to end, so their clients must have left.
  ~Dispatcher();

  // A client's first call must not meet the destructor. Later ones may, and come from any thread.

  // `key` is the request's API key, and must outlive it. A body that names a model overrides `wish`.
  void post(const Route& route, std::string body, std::string_view key, ModelWish wish, Client client);
  // Runs `answer` on a worker. What it throws becomes the client's response.
  void work(const std::shared_ptr<Client>& client, std::function<void()> answer);
  // The same, once the model is loaded and in the client's hands.
  void work_with_model(const ModelWish& wish, const std::shared_ptr<Client>& client, std::function<void()> answer);

 private:
  struct Threads;

  void answer(const Route& route, const Json& body, int64_t body_bytes, std::string_view key, Client& client);

  Models& models_;
  std::unique_ptr<Threads> threads_;
};

}  // namespace quern::server
