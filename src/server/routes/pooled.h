// What the routes for embeddings and for reranking share.
#pragma once

#include "server/routes/reading.h"

namespace quern::server {

// One for each input, in their order.
using PooledRows = std::vector<std::vector<float>>;

// The most tokens that an input is cut to, if the request or the flags ask for that.
std::optional<int> read_truncation(const ServerContext& server, const Field& body);

// As the APIs report it.
Json usage_of(const PoolingRequest& request);

// Starts the request, whose rows are `width` wide. `write` makes the response's body.
RouteResult answer_pooled(PoolingRequest request, int width, std::function<std::string(PooledRows)> write);

}  // namespace quern::server
