// Hyper-connections. A work item is one token.
#include <algorithm>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

// This much of four streams and of their mixtures stays in the L1 cache.
constexpr int kPieceFeatures = 512;

class MixStreamsStage : public Stage {
 public:
  MixStreamsStage(const MixStreams& op, Workspace& workspace)
      : Stage(workspace), op_(op), width_(op.in.width / op.streams), outputs_(op.out.width / width_) {
    work_.scratch.reserve_own(sizeof(float) * op.streams * outputs_);
  }

  std::string name() const override { return "mix streams"; }

  WorkDone run() override {
    work_.pool.for_each(batch_.rows(), [&](int64_t row, int thread) { mix(row, work_.scratch.own<float>(thread)); });
    return {};
  }

 private:
  void mix(int row, float* weights) const {
    find_weights(row, weights);
    for (int first = 0; first < width_; first += kPieceFeatures) {
      const int count = std::min(kPieceFeatures, width_ - first);
      const float* in = work_.buffers[op_.in][row] + first;
      for (int j = 0; j < outputs_; ++j) {
        float* out = work_.buffers[op_.out][row] + j * width_ + first;
        if (!op_.add) kernels_.scale(in, weights[j], count, out);
        for (int i = op_.add ? 0 : 1; i < op_.streams; ++i)
          kernels_.scale_add(in + i * width_, weights[i * outputs_ + j], out, count, out);
      }
    }
  }

  void find_weights(int row, float* weights) const {
    const int count = op_.streams * outputs_;
    if (op_.weights) {
      std::copy_n(work_.buffers[*op_.weights][row], count, weights);
    } else {
      std::fill_n(weights, count, 1 / static_cast<float>(op_.streams));
    }
    for (int i = 0; i < op_.streams && op_.iterations > 0; ++i)
      kernels_.softmax(weights + i * outputs_, outputs_, weights + i * outputs_);
    for (int i = 0; i < count; ++i) weights[i] += op_.epsilon;
    for (int iteration = 0; iteration < op_.iterations; ++iteration) {
      for (int i = 0; i < op_.streams && iteration > 0; ++i) divide_by_sum(weights + i * outputs_, outputs_, 1);
      for (int j = 0; j < outputs_; ++j) divide_by_sum(weights + j, op_.streams, outputs_);
    }
  }

  void divide_by_sum(float* weights, int count, int stride) const {
    float total = op_.epsilon;
    for (int i = 0; i < count; ++i) total += weights[i * stride];
    for (int i = 0; i < count; ++i) weights[i * stride] /= total;
  }

  const MixStreams& op_;
  int width_;  // of a stream
  int outputs_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const MixStreams& op, Workspace& workspace) {
  return std::make_unique<MixStreamsStage>(op, workspace);
}

}  // namespace quern::cpu
