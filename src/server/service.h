#pragma once

#include <memory>

#include "hub/resolve.h"
#include "server/http/http.h"
#include "server/models/model_pool.h"
#include "server/options.h"

namespace quern::server {

// The threads that a service starts, and its tables for one model, take no more than this.
int64_t service_bytes(const Tokenizer& tokenizer);

// Each answers the routes, and must be destroyed after the HttpServer has run and before that or the models are.

// For one model, whatever name a request gives.
std::unique_ptr<HttpHandler> make_service(ModelService model, std::string_view host, bool on_loopback);
// For a pool. `hub` is for the routes that download.
std::unique_ptr<HttpHandler> make_service(ModelPool& pool, const ServiceOptions& options, const hub::Request& hub,
                                          std::string_view host, bool on_loopback);

}  // namespace quern::server
