#include <fmt/core.h>
#include <openssl/evp.h>

#include "server/routes/reading.h"

namespace quern::server {
namespace {

// How to turn a pooled vector into JSON.
struct Shape {
  int dimensions;
  bool normalised;
  bool base64;
};

std::string to_base64(std::span<const float> values) {
  std::string text((values.size_bytes() + 2) / 3 * 4, '\0');
  // It also writes a final zero, where the string has one already.
  EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()), reinterpret_cast<const uint8_t*>(values.data()),
                  static_cast<int>(values.size_bytes()));
  return text;
}

Json vector_json(std::vector<float> values, Shape shape) {
  values.resize(shape.dimensions);
  if (shape.normalised) normalize(values);
  return shape.base64 ? Json(to_base64(values)) : Json(values);
}

using Embeddings = std::vector<std::vector<float>>;

class EmbeddingResponder final : public Responder {
 public:
  // `write` makes the response's body.
  EmbeddingResponder(PoolingRequest request, int width, std::function<std::string(Embeddings)> write)
      : request_(std::move(request)), width_(width), write_(std::move(write)), embeddings_(request_.inputs.size()) {}

 private:
  int64_t initial_bytes(int /*sequences*/) const override {
    constexpr int64_t kBytesPerValue = 64;  // the value itself, its node in the JSON and its text
    int64_t bytes = 0;
    for (const auto& input : request_.inputs)
      bytes += kBytesPerValue * width_ + 2 * std::ssize(input) * int{sizeof(Token)};
    return bytes;
  }

  void submit(Runtime& runtime, JobOptions options) override {
    outputs_.emplace(runtime.pool(std::move(request_), std::move(options)));
  }

  bool poll() override {
    while (outputs_->ready()) {
      std::optional<PooledOutput> output = outputs_->next();
      if (!output) {
        exchange().send({.body = write_(std::move(embeddings_))});
        return true;
      }
      embeddings_[output->index] = std::move(output->values);
    }
    return false;
  }

  PoolingRequest request_;
  int width_;
  std::function<std::string(Embeddings)> write_;
  Embeddings embeddings_;
  std::optional<Stream<PooledOutput>> outputs_;
};

Shape read_shape(const ServerContext& server, const Field& body) {
  const int width = server.model.program.embedding.width;
  const Field norm = body["embd_normalize"];
  if (norm && norm.integer(-1) != -1 && norm.integer(-1) != 2) norm.reject("must be 2 (Euclidean) or -1 (none)");
  const Field format = body["encoding_format"];
  return {.dimensions = body["dimensions"] ? static_cast<int>(body["dimensions"].integer(1, width)) : width,
          .normalised = !norm || norm.integer(-1) == 2,
          .base64 = format && format.one_of({"float", "base64"}) == "base64"};
}

Pooling read_pooling(const ServerContext& server, const Field& body) {
  if (const Field field = body["pooling"])
    return field.one_of({"mean", "last"}) == "mean" ? Pooling::kMean : Pooling::kLast;
  if (server.options.pooling) return *server.options.pooling;
  const std::optional<Pooling> own = pooling_of(server.model.metadata);
  // A client that names an embedder would otherwise get a chat model's vectors, which retrieve poorly, and never know.
  if (!own && !server.options.embeddings) {
    throw HttpError(501,
                    fmt::format("{} is not an embedding model; serve one, or start the server with --embeddings to "
                                "use this one all the same",
                                server.options.name));
  }
  return own.value_or(Pooling::kMean);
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
  return {std::make_shared<EmbeddingResponder>(PoolingRequest{std::move(inputs), read_pooling(server, body)},
                                               server.model.program.embedding.width, respond)};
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
  return {std::make_shared<EmbeddingResponder>(PoolingRequest{std::move(inputs), read_pooling(server, body)},
                                               server.model.program.embedding.width, respond)};
}

}  // namespace quern::server
