// The samplers' settings under llama-server's names.
#pragma once

#include "server/routes/context.h"

namespace quern::server {

// The server's defaults, with what `body` says over them.
SamplingOptions read_sampling(const ServerContext& server, const Field& body);
Json settings_json(const SamplingOptions& sampling, int max_tokens);

}  // namespace quern::server
