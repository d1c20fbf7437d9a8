#pragma once

#include "engine/owner.h"
#include "server/request_log.h"

namespace quern {
class Runtime;
}

namespace quern::server {

struct ServerContext;

// A loaded model, as routes and responders use it.
struct ModelService {
  const ServerContext& context;
  Runtime& runtime;
};

// One request that is being served.
struct Client {
  std::shared_ptr<void> ticket;               // keeps its dispatcher, so it must be the last to go
  std::shared_ptr<const ModelService> model;  // keeps it loaded
  std::shared_ptr<Exchange> exchange;
  Api api = Api::kLlama;
  Reservation memory;
  Reservation queue_slot;
  RequestLog log;
  Owner owner = {};
  std::vector<float> adapter_scales;

  void answer(HttpResponse response) const {
    log.answered(response.status);
    exchange->send(std::move(response));
  }
  void answer(std::string json) const { answer(HttpResponse{.body = std::move(json)}); }
  void refuse(const HttpError& error) const {
    log.refused(error);
    exchange->send(error.response(api));
  }
};

}  // namespace quern::server
