#pragma once

#include <memory>

#include "server/http/http.h"
#include "server/options.h"

namespace quern::server {

// The threads that a service starts, and its tables, take no more than this.
int64_t service_bytes(const Tokenizer& tokenizer);

// Answers the routes for one model. A request is checked on the network thread, prepared on a worker, run on the engine
// thread and formatted on the output thread. Destroy the service before the HttpServer.
std::unique_ptr<HttpHandler> make_service(const ServedModel& model, ServiceOptions options, std::string_view host,
                                          bool on_loopback);

}  // namespace quern::server
