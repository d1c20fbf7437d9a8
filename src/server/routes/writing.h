// The parts of responses that OpenAI's and llama-server's routes share.
#pragma once

#include "runtime/reply.h"
#include "server/routes/context.h"

namespace quern::server {

// The members that every object of one OpenAI response begins with.
Json make_envelope(const ServerContext& server, std::string_view id_prefix, std::string_view object);

// A prompt counts once, however many `choices` it has.
Json usage_json(std::span<const Reply> replies, int choices);
Json timings_json(const Reply& reply);
const char* finish_reason(const Reply& reply);

// The event that `stream_options.include_usage` asks for, if it does, and the end of the stream.
std::string closing_events(Json envelope, std::span<const Reply> replies, int choices, bool include_usage);

// As the `content` of OpenAI's chat logprobs, with llama-server's ids.
Json logprobs_json(const Tokenizer& tokenizer, std::span<const TokenLogprobs> logprobs);
Json settings_json(const SamplingOptions& sampling, int max_tokens);

}  // namespace quern::server
