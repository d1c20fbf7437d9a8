#include "server/routes/pooled.h"

namespace quern::server {
namespace {

class PooledResponder final : public Responder {
 public:
  PooledResponder(PoolingRequest request, int width, std::function<std::string(PooledRows)> write)
      : request_(std::move(request)), width_(width), write_(std::move(write)), rows_(request_.inputs.size()) {}

 private:
  int64_t initial_bytes(int /*sequences*/) const override {
    constexpr int64_t kBytesPerValue = 64;  // the value itself, its node in the JSON and its text
    int64_t bytes = 0;
    for (const auto& input : request_.inputs)
      bytes += kBytesPerValue * width_ + 2 * std::ssize(input.tokens) * int{sizeof(Token)};
    return bytes;
  }

  void submit(Runtime& runtime, JobOptions options) override {
    outputs_.emplace(runtime.pool(std::move(request_), std::move(options)));
  }

  bool poll() override {
    while (outputs_->ready()) {
      std::optional<PooledOutput> output = outputs_->next();
      if (!output) {
        exchange().send({.body = write_(std::move(rows_))});
        return true;
      }
      rows_[output->index] = std::move(output->values);
    }
    return false;
  }

  PoolingRequest request_;
  int width_;
  std::function<std::string(PooledRows)> write_;
  PooledRows rows_;
  std::optional<Stream<PooledOutput>> outputs_;
};

}  // namespace

std::optional<int> read_truncation(const ServerContext& server, const Field& body) {
  // vLLM's field, in which -1 stands for the context.
  if (const Field count = body["truncate_prompt_tokens"])
    return count.integer(-1) == -1 ? server.context : std::min<int>(count.integer(1), server.context);
  return body["truncate"].flag_or(server.options.truncate) ? std::optional(server.context) : std::nullopt;
}

Json usage_of(const PoolingRequest& request) {
  size_t tokens = 0;
  for (const EncoderInput& input : request.inputs) tokens += input.tokens.size();
  return {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
}

RouteResult answer_pooled(PoolingRequest request, int width, std::function<std::string(PooledRows)> write) {
  return {std::make_shared<PooledResponder>(std::move(request), width, std::move(write))};
}

}  // namespace quern::server
