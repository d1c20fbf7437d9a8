#include "runtime/pooling.h"

#include <cmath>

#include "base/same_math.h"

namespace quern {

PoolingRequest embedding_request(const Program& program, std::optional<Pooling> pooling) {
  if (pooling == Pooling::kFirst && !program.is_encoder())
    fail("pooling by the first token needs an encoder; in this model, that token has seen nothing of the text");
  return {.pooling = pooling.value_or(program.pooler.pooling.value_or(Pooling::kMean)),
          .normalized = program.pooler.normalizes};
}

PoolingRequest score_request(const Program& program) {
  if (!program.pooler.reranks()) fail("this model is not a reranker");
  return {.pooling = program.pooler.pooling.value_or(Pooling::kLast), .kind = PoolingRequest::kScore};
}

void normalize(std::span<float> values) {
  double squares = 0;
  for (const float value : values) squares += double{value} * value;
  if (squares == 0) return;
  for (float& value : values) value = static_cast<float>(value / std::sqrt(squares));
}

bool PoolingJob::advance() {
  while (started_ < std::ssize(request_.inputs) && has_room()) start(started_++);
  return started_ < std::ssize(request_.inputs);
}

void PoolingJob::finish(std::vector<float>& pooled) const {
  const Pooler& pooler = model_.program.pooler;
  if (pooler.head && request_.kind == (pooler.reranks() ? PoolingRequest::kScore : PoolingRequest::kEmbedding)) {
    const std::span<const float> row =
        model_.pooler_head->run({.tokens = {0}, .spans = {{0, 1, 1}}, .inputs = {pooled.data()}}).row(0);
    if (!all_finite(row)) fail("the model file is damaged: the layers after its pooling give NaN or infinity");
    pooled.assign(row.begin(), row.end());
  }
  if (request_.kind == PoolingRequest::kScore) {
    double total = 0;
    for (const float logit : pooled) total += same_math::exp(double{logit} - pooled[0]);
    pooled = {pooler.score == Pooler::Score::kSoftmax ? static_cast<float>(1 / total) : pooled[0]};
  }
  if (request_.normalized) normalize(pooled);
}

void PoolingJob::start(int index) {
  EncoderInput& input = request_.inputs[index];
  const int length = std::ssize(input.tokens);
  const int rows = request_.pooling == Pooling::kMean ? length : 1;
  const int first = request_.pooling == Pooling::kLast ? length - 1 : 0;
  const auto sums = std::make_shared<std::vector<double>>();
  Request request{.prompt = std::move(input.tokens), .max_tokens = 0, .prompt_outputs = length - first};
  request.embeddings = request_.kind != PoolingRequest::kLogits;
  request.second_text = input.second_text;
  request.on_logits = [=](int position, std::span<const float> row) {
    if (position < first || position >= first + rows) return;
    if (sums->empty()) return sums->assign(row.begin(), row.end());
    for (size_t i = 0; i < row.size(); ++i) (*sums)[i] += row[i];
  };
  request.on_finish = [=, this, start_time = steady_seconds()](const Outcome& outcome) {
    if (outcome.finish != Finish::kLength) return;
    PooledOutput output = {index};
    output.values.reserve(sums->size());
    for (const double sum : *sums) output.values.push_back(static_cast<float>(sum / rows));
    finish(output.values);
    metrics_.count_prompt(length, outcome.cached_tokens, steady_seconds() - start_time);
    emit(channel_, std::move(output));
  };
  submit(std::move(request));
}

}  // namespace quern
