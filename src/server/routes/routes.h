// Each route reads a request's body on a worker's thread, and throws an HttpError or a FieldError if it is at fault.
#pragma once

#include "server/responder.h"
#include "server/routes/context.h"

namespace quern::server {

// Either a job for the runtime or a finished body.
struct RouteResult {
  std::shared_ptr<Responder> responder;
  std::string body;
};

RouteResult chat_completions(const ServerContext& server, const Field& body);
RouteResult count_chat_tokens(const ServerContext& server, const Field& body);
RouteResult apply_template(const ServerContext& server, const Field& body);
RouteResult text_completions(const ServerContext& server, const Field& body);
RouteResult llama_completion(const ServerContext& server, const Field& body);
RouteResult infill(const ServerContext& server, const Field& body);
RouteResult responses(const ServerContext& server, const Field& body);
RouteResult count_response_tokens(const ServerContext& server, const Field& body);
RouteResult messages(const ServerContext& server, const Field& body);
RouteResult count_tokens(const ServerContext& server, const Field& body);
RouteResult openai_embeddings(const ServerContext& server, const Field& body);
RouteResult llama_embeddings(const ServerContext& server, const Field& body);
RouteResult ollama_chat(const ServerContext& server, const Field& body);
RouteResult ollama_generate(const ServerContext& server, const Field& body);
RouteResult ollama_embed(const ServerContext& server, const Field& body);
RouteResult ollama_embedding(const ServerContext& server, const Field& body);
RouteResult rerank(const ServerContext& server, const Field& body);
RouteResult set_adapter_scales(const ServerContext& server, const Field& body);
RouteResult tokenize(const ServerContext& server, const Field& body);
RouteResult detokenize(const ServerContext& server, const Field& body);

std::string describe_properties(const ServerContext& server);
std::string describe_models(const ServerContext& server);
std::string describe_model(const ServerContext& server);
// Only the sequences of `reader` are told in detail.
std::string describe_slots(const ServerContext& server, std::span<const SequenceStatus> running, const Owner& reader);
std::string describe_metrics(const Metrics& metrics);

}  // namespace quern::server
