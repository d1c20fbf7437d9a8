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
// What `return_progress` and `timings_per_token` add to an event of a stream.
Json progress_json(const Reply& reply);
const char* finish_reason(const Reply& reply);

// The answer of a route that only counts a prompt's tokens.
std::string token_count_text(size_t tokens);

// The event that `stream_options.include_usage` asks for, if it does, and the end of the stream.
std::string closing_events(Json envelope, std::span<const Reply> replies, int choices, bool include_usage);

// As the `content` of OpenAI's chat logprobs, with llama-server's ids, and its plain probabilities after sampling.
Json logprobs_json(const Tokenizer& tokenizer, std::span<const TokenLogprobs> logprobs);

}  // namespace quern::server
