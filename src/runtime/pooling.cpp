#include "runtime/pooling.h"

#include <cmath>

namespace quern {

std::optional<Pooling> pooling_of(const gguf::Metadata& metadata) {
  constexpr int kLastToken = 3;
  const std::string key = fmt::format("{}.pooling_type", metadata.text("general.architecture").value_or(""));
  const int64_t type = metadata.integer(key).value_or(0);
  if (type <= 0) return std::nullopt;
  return type == kLastToken ? Pooling::kLast : Pooling::kMean;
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

void PoolingJob::start(int index) {
  const int length = std::ssize(request_.inputs[index]);
  const int rows = request_.pooling == Pooling::kMean ? length : 1;
  const auto sums = std::make_shared<std::vector<double>>();
  Request request{.prompt = std::move(request_.inputs[index]), .max_tokens = 0, .prompt_outputs = rows};
  request.embeddings = !request_.logits;
  request.on_logits = [sums](int /*position*/, std::span<const float> row) {
    if (sums->empty()) return sums->assign(row.begin(), row.end());
    for (size_t i = 0; i < row.size(); ++i) (*sums)[i] += row[i];
  };
  request.on_finish = [=, this, start_time = steady_seconds()](const Outcome& outcome) {
    if (outcome.finish != Finish::kLength) return;
    PooledOutput output = {index};
    output.values.reserve(sums->size());
    for (const double sum : *sums) output.values.push_back(static_cast<float>(sum / rows));
    if (request_.normalized) normalize(output.values);
    metrics_.count_prompt(length, outcome.cached_tokens, steady_seconds() - start_time);
    emit(channel_, std::move(output));
  };
  submit(std::move(request));
}

}  // namespace quern
