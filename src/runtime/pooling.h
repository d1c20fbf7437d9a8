// Jobs that give one vector for each input: embeddings, and logits.
#pragma once

#include "gguf/metadata.h"
#include "runtime/job.h"

namespace quern {

enum class Pooling { kMean, kLast };

// What the model's file names. Nothing unless it is an embedding model.
std::optional<Pooling> pooling_of(const gguf::Metadata& metadata);

struct PoolingRequest {
  std::vector<std::vector<Token>> inputs;
  Pooling pooling = Pooling::kLast;
  bool logits = false;  // in place of the final hidden state
  bool normalized = false;
};

struct PooledOutput {
  int index = 0;  // of the input; they may finish in any order
  std::vector<float> values;
};

// To a Euclidean length of 1, unless all are zero.
void normalize(std::span<float> values);

class PoolingJob final : public Job {
 public:
  PoolingJob(Engine& engine, Metrics& metrics, JobOptions options,
             const std::shared_ptr<EventChannel<PooledOutput>>& channel, PoolingRequest request)
      : Job(engine, metrics, std::move(options), channel), channel_(*channel), request_(std::move(request)) {}

 private:
  bool advance() override;
  void start(int index);

  EventChannel<PooledOutput>& channel_;
  PoolingRequest request_;
  int started_ = 0;
};

}  // namespace quern
