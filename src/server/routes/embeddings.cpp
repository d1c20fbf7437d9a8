#include <fmt/core.h>

#include "server/routes/ollama.h"
#include "server/routes/pooled.h"
#include "text/base64.h"

namespace quern::server {
namespace {

// How to turn a pooled vector into JSON.
struct Shape {
  int dimensions;
  bool normalised;
  bool base64;
};

Json vector_json(std::vector<float> values, Shape shape) {
  values.resize(shape.dimensions);
  if (shape.normalised) normalize(values);
  if (!shape.base64) return values;
  return to_base64({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
}

Shape read_shape(const ServerContext& server, const Field& body) {
  const int width = server.model.program.embedding_width();
  const Field norm = body["embd_normalize"];
  if (norm && norm.integer(-1) != -1 && norm.integer(-1) != 2) norm.reject("must be 2 (Euclidean) or -1 (none)");
  const Field format = body["encoding_format"];
  return {.dimensions = body["dimensions"] ? static_cast<int>(body["dimensions"].integer(1, width)) : width,
          .normalised = norm ? norm.integer(-1) == 2 : server.model.program.pooler.normalizes,
          .base64 = format && format.one_of({"float", "base64"}) == "base64"};
}

std::optional<Pooling> read_pooling(const ServerContext& server, const Field& body) {
  if (const Field field = body["pooling"]) return pooling_named(field.one_of({"mean", "cls", "last"}));
  const Pooler& own = server.model.program.pooler;
  // A client that names an embedder would otherwise get a chat model's vectors, which retrieve poorly, and never know.
  if (!own.embeds() && !server.options.pooling && !server.options.embeddings) {
    throw HttpError(501,
                    fmt::format("{} is not an embedding model; serve one, or start the server with --embeddings to "
                                "use this one all the same",
                                server.options.name));
  }
  return server.options.pooling;
}

PoolingRequest read_request(const ServerContext& server, const Field& body, const Field& input,
                            std::optional<int> limit) {
  auto prompts = read_prompts(server, input, kMaxInputs, limit);
  PoolingRequest request = embedding_request(server.model.program, read_pooling(server, body));
  request.normalized = false;  // that follows the cut to `dimensions`
  for (Prompt& prompt : prompts) {
    if (!prompt.tiles.empty()) throw HttpError(400, "pictures cannot be embedded");
    request.inputs.push_back({std::move(prompt.tokens)});
  }
  return request;
}

}  // namespace

RouteResult openai_embeddings(const ServerContext& server, const Field& body) {
  PoolingRequest request = read_request(server, body, body.either({"input", "content"}), read_truncation(server, body));
  auto respond = [&server, usage = usage_of(request), shape = read_shape(server, body)](PooledRows embeddings) {
    Json response = {{"object", "list"}, {"model", server.options.name}, {"usage", usage}};
    for (size_t i = 0; i < embeddings.size(); ++i) {
      response["data"].push_back(
          {{"object", "embedding"}, {"index", i}, {"embedding", vector_json(std::move(embeddings[i]), shape)}});
    }
    return to_text(response);
  };
  return answer_pooled(std::move(request), server.model.program.embedding_width(), respond);
}

RouteResult llama_embeddings(const ServerContext& server, const Field& body) {
  PoolingRequest request = read_request(server, body, body.either({"content", "input"}), read_truncation(server, body));
  auto respond = [shape = read_shape(server, body)](PooledRows embeddings) {
    Json list = Json::array();
    for (size_t i = 0; i < embeddings.size(); ++i) {
      list.push_back({{"index", i}, {"embedding", Json::array({vector_json(std::move(embeddings[i]), shape)})}});
    }
    return to_text(list);
  };
  return answer_pooled(std::move(request), server.model.program.embedding_width(), respond);
}

// In Ollama's API, a request that does not say otherwise asks for its texts to be cut.
RouteResult ollama_embed(const ServerContext& server, const Field& body) {
  Json response = {{"model", body["model"].text_or(server.options.name)}, {"embeddings", Json::array()}};
  const Field input = body["input"];
  if (input.is_text() ? input.text().empty() : input.items().empty()) return {.body = to_text(response)};
  const auto limit = body["truncate"].flag_or(true) ? std::optional(server.context) : std::nullopt;
  PoolingRequest request = read_request(server, body, input, limit);
  response["prompt_eval_count"] = usage_of(request)["prompt_tokens"];
  const Shape shape = {read_shape(server, body).dimensions, true, false};
  auto respond = [response, shape, start = steady_seconds()](PooledRows embeddings) mutable {
    for (std::vector<float>& values : embeddings)
      response["embeddings"].push_back(vector_json(std::move(values), shape));
    response["total_duration"] = nanoseconds(steady_seconds() - start);
    return to_text(response);
  };
  return answer_pooled(std::move(request), server.model.program.embedding_width(), respond);
}

RouteResult ollama_embedding(const ServerContext& server, const Field& body) {
  if (body["prompt"].text_or("").empty()) return {.body = R"({"embedding":[]})"};
  const int width = server.model.program.embedding_width();
  return answer_pooled(read_request(server, body, body["prompt"], read_truncation(server, body)), width,
                       [](PooledRows embeddings) { return to_text({{"embedding", embeddings[0]}}); });
}

}  // namespace quern::server
