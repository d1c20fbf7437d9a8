// Jobs that give one vector for each input: embeddings, a reranker's scores, and logits.
#pragma once

#include "runtime/job.h"
#include "runtime/model_view.h"
#include "text/encoder_input.h"

namespace quern {

struct PoolingRequest {
  enum Kind { kEmbedding, kScore, kLogits };

  std::vector<EncoderInput> inputs;
  Pooling pooling = Pooling::kLast;
  Kind kind = kEmbedding;
  bool normalized = false;
};

// "mean", "cls" or "last".
inline Pooling pooling_named(std::string_view name) {
  return name == "mean" ? Pooling::kMean : name == "cls" ? Pooling::kFirst : Pooling::kLast;
}

// A request without inputs. `pooling` takes the place of the model's own, or for a model that has none, of the mean.
PoolingRequest embedding_request(const Program& program, std::optional<Pooling> pooling = {});
// Fails unless the model is a reranker.
PoolingRequest score_request(const Program& program);

struct PooledOutput {
  int index = 0;  // of the input; they may finish in any order
  std::vector<float> values;
};

// To a Euclidean length of 1, unless all are zero.
void normalize(std::span<float> values);

class PoolingJob final : public Job {
 public:
  PoolingJob(const ModelView& model, Metrics& metrics, JobOptions options,
             const std::shared_ptr<EventChannel<PooledOutput>>& channel, PoolingRequest request)
      : Job(model.engine, metrics, std::move(options), channel),
        model_(model),
        channel_(*channel),
        request_(std::move(request)) {}

 private:
  bool advance() override;
  void start(int index);
  void finish(std::vector<float>& pooled) const;

  ModelView model_;
  EventChannel<PooledOutput>& channel_;
  PoolingRequest request_;
  int started_ = 0;
};

}  // namespace quern
