// The fields that ask for the text between two others.
#pragma once

#include "server/routes/context.h"

namespace quern::server {

// llama-server's `input_prefix`, `prompt`, `input_suffix` and `input_extra`, cut to fit.
std::vector<Token> read_infill_prompt(const ServerContext& server, const Field& body);
// OpenAI's `prompt` and `suffix`.
std::vector<Token> read_prompt_with_suffix(const ServerContext& server, const Field& body);

}  // namespace quern::server
