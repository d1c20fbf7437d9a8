#include <fmt/core.h>

#include <cmath>

#include "server/routes/reading.h"

namespace quern::server {
namespace {

// The values of a file's `pooling_type`.
constexpr int kLastTokenPooling = 3;

// How to turn a pooled vector into JSON.
struct Shape {
  int dimensions;
  bool normalised;
  bool base64;
};

std::string to_base64(std::span<const std::byte> bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) group |= std::to_integer<uint32_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

Json vector_json(std::vector<float> values, Shape shape) {
  values.resize(shape.dimensions);
  double squares = 0;
  for (const float value : values) squares += double{value} * value;
  if (shape.normalised && squares > 0) {
    for (float& value : values) value = static_cast<float>(value / std::sqrt(squares));
  }
  return shape.base64 ? Json(to_base64(std::as_bytes(std::span(values)))) : Json(values);
}

Shape read_shape(const ServerContext& server, const Field& body) {
  const int width = server.model.program.embedding.width;
  const Field norm = body["embd_normalize"];
  if (norm && norm.integer(-1) != -1 && norm.integer(-1) != 2) norm.refuse("must be 2 (Euclidean) or -1 (none)");
  const Field format = body["encoding_format"];
  return {.dimensions = body["dimensions"] ? static_cast<int>(body["dimensions"].integer(1, width)) : width,
          .normalised = !norm || norm.integer(-1) == 2,
          .base64 = format && format.one_of({"float", "base64"}) == "base64"};
}

Pooling read_pooling(const ServerContext& server, const Field& body) {
  if (const Field field = body["pooling"])
    return field.one_of({"mean", "last"}) == "mean" ? Pooling::kMean : Pooling::kLast;
  if (server.options.pooling) return *server.options.pooling;
  const gguf::Metadata& metadata = server.model.metadata;
  const std::string key = fmt::format("{}.pooling_type", metadata.text("general.architecture").value_or(""));
  // A client that names an embedder would otherwise get a chat model's vectors, which retrieve poorly, and never know.
  if (metadata.integer(key).value_or(0) <= 0 && !server.options.embeddings) {
    throw HttpError(501,
                    fmt::format("{} is not an embedding model; serve one, or start the server with --embeddings to "
                                "use this one all the same",
                                server.options.name));
  }
  return metadata.integer(key) == kLastTokenPooling ? Pooling::kLast : Pooling::kMean;
}

}  // namespace

RouteResult openai_embeddings(const ServerContext& server, const Field& body) {
  auto inputs = read_prompts(server, body.either({"input", "content"}), kMaxInputs);
  size_t tokens = 0;
  for (const auto& input : inputs) tokens += input.size();
  auto respond = [&server, tokens, shape = read_shape(server, body)](Embeddings embeddings) {
    Json response = {{"object", "list"},
                     {"model", server.options.name},
                     {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
    for (size_t i = 0; i < embeddings.size(); ++i) {
      response["data"].push_back(
          {{"object", "embedding"}, {"index", i}, {"embedding", vector_json(std::move(embeddings[i]), shape)}});
    }
    return to_text(response);
  };
  return {make_embedding_task(std::move(inputs), read_pooling(server, body), server.model.program.embedding.width,
                              respond)};
}

RouteResult llama_embeddings(const ServerContext& server, const Field& body) {
  auto inputs = read_prompts(server, body.either({"content", "input"}), kMaxInputs);
  auto respond = [shape = read_shape(server, body)](Embeddings embeddings) {
    Json list = Json::array();
    for (size_t i = 0; i < embeddings.size(); ++i) {
      list.push_back({{"index", i}, {"embedding", Json::array({vector_json(std::move(embeddings[i]), shape)})}});
    }
    return to_text(list);
  };
  return {make_embedding_task(std::move(inputs), read_pooling(server, body), server.model.program.embedding.width,
                              respond)};
}

}  // namespace quern::server
