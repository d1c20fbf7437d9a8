#pragma once

#include <memory>

#include "server/http/http.h"
#include "server/options.h"

namespace quern::server {

// The threads that a service starts, and its tables, take no more than this.
int64_t service_bytes(const Tokenizer& tokenizer);

// Answers the routes for one model. A request is checked on the network's thread, prepared on a worker's and run on the
// engine's. Destroying the service stops the last two; it must happen before the HttpServer is destroyed.
std::unique_ptr<HttpHandler> make_service(const ServedModel& model, ServiceOptions options, std::string_view host,
                                          bool on_loopback);

}  // namespace quern::server
