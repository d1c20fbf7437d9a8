#include "server/tasks/embedding.h"

namespace quern::server {
namespace {

// The value itself, its node in the JSON and its text.
constexpr int64_t kBytesPerValue = 64;

class EmbeddingTask final : public Task {
 public:
  EmbeddingTask(std::vector<std::vector<Token>> inputs, Pooling pooling, int width,
                std::function<std::string(Embeddings)> respond)
      : inputs_(std::move(inputs)),
        pooling_(pooling),
        width_(width),
        respond_(std::move(respond)),
        results_(inputs_.size()) {}

 private:
  int64_t initial_bytes(int /*sequences*/) const override {
    int64_t bytes = 0;
    for (const auto& input : inputs_) bytes += kBytesPerValue * width_ + 2 * std::ssize(input) * int{sizeof(Token)};
    return bytes;
  }

  bool advance() override {
    while (begun_ < inputs_.size() && has_room()) begin(begun_++);
    if (!is_idle()) return true;
    exchange().send({.body = respond_(std::move(results_))});
    return false;
  }

  void begin(size_t index) {
    const int length = std::ssize(inputs_[index]);
    const int rows = pooling_ == Pooling::kMean ? length : 1;
    const auto sums = std::make_shared<std::vector<double>>(width_);
    Request request{.prompt = std::move(inputs_[index]), .max_tokens = 0, .prompt_outputs = rows};
    request.embeddings = true;
    request.on_logits = [sums](int /*position*/, std::span<const float> row) {
      for (size_t i = 0; i < sums->size(); ++i) (*sums)[i] += row[i];
    };
    request.on_finish = [=, this, started = std::chrono::steady_clock::now()](const Outcome& outcome) {
      for (const double sum : *sums) results_[index].push_back(static_cast<float>(sum / rows));
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - started;
      metrics().count_prompt(length, outcome.cached_tokens, time.count());
    };
    submit(std::move(request));
  }

  std::vector<std::vector<Token>> inputs_;
  Pooling pooling_;
  int width_;
  std::function<std::string(Embeddings)> respond_;
  Embeddings results_;
  size_t begun_ = 0;
};

}  // namespace

std::shared_ptr<Task> make_embedding_task(std::vector<std::vector<Token>> inputs, Pooling pooling, int width,
                                          std::function<std::string(Embeddings)> respond) {
  return std::make_shared<EmbeddingTask>(std::move(inputs), pooling, width, std::move(respond));
}

}  // namespace quern::server
