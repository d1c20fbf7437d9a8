// The functions of quern.h that take the server's requests.
#include "base/float_mode.h"
#include "capi/handles.h"
#include "runtime/model_sampling.h"
#include "server/local_service.h"
#include "text/chat/guessed_template.h"

namespace quern::capi {
namespace {

server::ServiceOptions service_options(const Model& model) {
  server::ServiceOptions options = {.name = model.path().filename().string()};
  take_advised_sampling(model, {}, [](std::string_view) {}, options.sampling);
  if (!has_chat_template(model.file().metadata()))
    options.chat_template = guess_template(model.file().metadata()).source;
  return options;
}

struct Service {
  explicit Service(quern_model& model)
      : context(server::served(model.model), service_options(model.model)), local({context, model.runtime}) {}

  server::ServerContext context;
  server::LocalService local;
};

server::LocalService& service_of(quern_model& model) {
  runtime_of(model);
  const DefaultFloatMode mode;  // for the threads that start here
  const std::lock_guard lock(model.service_mutex);
  if (!model.service) model.service = std::make_shared<Service>(model);
  return static_cast<Service*>(model.service.get())->local;
}

}  // namespace
}  // namespace quern::capi

using namespace quern::capi;

struct quern_requests {
  explicit quern_requests(quern_model& owner) : model(owner), all(service_of(owner)) {}

  quern_model& model;
  quern::server::LocalRequests all;
  std::string text;
  quern_response response = {};
};

quern_error* quern_requests_new(quern_model* model, quern_requests** requests) {
  return attempt([&] {
    *required(requests, "requests") = nullptr;
    *requests = new quern_requests(*required(model, "model"));
  });
}

void quern_requests_free(quern_requests* requests) {
  if (requests != nullptr && requests->model.process == quern::process_id()) delete requests;
}

quern_error* quern_requests_add(quern_requests* requests, const char* route, const char* body, size_t length,
                                int64_t tag) {
  return attempt([&] {
    runtime_of(required(requests, "requests")->model);
    requests->all.start(required(route, "route"), {required(body, "body"), length}, tag);
  });
}

quern_error* quern_requests_next(quern_requests* requests, int32_t milliseconds, const quern_response** response) {
  return attempt([&] {
    *required(response, "response") = nullptr;
    runtime_of(required(requests, "requests")->model);
    std::optional<quern::server::ResponsePart> part = requests->all.next(std::chrono::milliseconds(milliseconds));
    if (!part) return;
    requests->text = std::move(part->text);
    requests->response = {part->tag, part->status, part->is_last, requests->text.c_str(), requests->text.size()};
    *response = &requests->response;
  });
}
