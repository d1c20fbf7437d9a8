#include <fmt/core.h>

#include <list>

#include "backends/cpu/ops/low_rank.h"
#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

class LinearStage : public Stage {
 public:
  LinearStage(const Linear& op, Workspace& workspace) : Stage(workspace), op_(op), adapters_(workspace) {
    for (const Projection& projection : op.projections) {
      Job& job = jobs_.emplace_back();
      job.first = bind(projection.product, projection.first_input);
      if (projection.up) job.second = bind(*projection.up, projection.first_input);
      job.add = projection.add;
    }
    work_.scratch.reserve_shared(shared_.end);
    work_.scratch.reserve_own(2 * sizeof(float) * op.in.width);
  }

  std::string name() const override {
    int64_t rows = 0;
    for (const Tensor& matrix : matrices_of(op_)) rows += matrix.rows();
    return fmt::format("linear {} x {}", op_.in.width, rows);
  }

  WorkDone run() override {
    for (Source& source : sources_) {
      source.input.data = work_.scratch.shared<uint8_t>(source.offset);
      source.input.tokens = batch_.rows();
    }
    work_.pool.for_each(batch_.rows(), [&](int64_t row, int thread) {
      float* spare = work_.scratch.own<float>(thread);
      const float* x = work_.normalized(op_.norm, work_.buffers[op_.in][row], op_.in.width, spare);
      for (const Source& source : sources_)
        source.input.set(row,
                         work_.rotated(source.rotation, x + source.first, source.input.columns, spare + op_.in.width));
    });
    if (work_.input_sums != nullptr) record_inputs();
    for (size_t i = 0; i < jobs_.size(); ++i) {
      const Rows out = work_.buffers[op_.projections[i].out];
      jobs_[i].tokens = batch_.rows();
      jobs_[i].out = out.data;
      jobs_[i].out_stride = out.stride;
    }
    WorkDone done = adapters_.run();
    return done += work_.matmul.run(jobs_);
  }

 private:
  // A range of the features of x, quantized for one or more matrices.
  struct Source {
    Input input;
    int first;
    std::optional<Rotation> rotation;
    int64_t offset;
  };

  const Input* input_for(const Tensor& weight, int first, const std::optional<Rotation>& rotation) {
    const Input needed(kernels_.of(weight.type), *work_.weights.find(weight));
    auto source = std::ranges::find_if(sources_, [&](const Source& known) {
      return known.first == first && known.rotation == rotation && known.input.serves(needed);
    });
    if (source == sources_.end()) {
      source = sources_.insert(
          source, {needed, first, rotation, shared_.add<uint8_t>(needed.bytes(work_.capacity.step_tokens))});
    }
    return &source->input;
  }

  MatmulOperand bind(const Product& product, int first_input) {
    MatmulOperand operand = {work_.weights.find(product.weight),
                             input_for(product.weight, first_input, product.rotation), product.scale,
                             work_.program.vector(product.bias), product.activation};
    if (product.adapters.empty()) return operand;
    std::vector<const Input*> inputs;
    inputs.reserve(product.adapters.size());
    for (const LowRank& change : product.adapters) inputs.push_back(input_for(change.a, first_input, {}));
    const bool is_head = &op_ == std::get_if<Linear>(&work_.program.ops.back());
    operand.addends =
        adapters_.add(product, inputs, is_head ? work_.capacity.step_outputs : work_.capacity.step_tokens, shared_);
    return operand;
  }

  void record_inputs() const {
    float* spare = work_.scratch.own<float>(0);
    for (int row = 0; row < batch_.rows(); ++row) {
      const float* x = work_.normalized(op_.norm, work_.buffers[op_.in][row], op_.in.width, spare);
      const auto record = [&](const Product& product, int first) {
        work_.input_sums->add(
            product.weight, work_.rotated(product.rotation, x + first, product.weight.columns(), spare + op_.in.width));
      };
      for (const Projection& projection : op_.projections) {
        record(projection.product, projection.first_input);
        if (projection.up) record(*projection.up, projection.first_input);
      }
    }
  }

  const Linear& op_;
  std::list<Source> sources_;
  std::vector<Job> jobs_;
  LowRankProducts adapters_;
  Offsets shared_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Linear& op, Workspace& workspace) {
  return std::make_unique<LinearStage>(op, workspace);
}

}  // namespace quern::cpu
