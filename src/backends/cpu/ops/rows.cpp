// Ops that work on each token alone and multiply by no matrix.
#include <algorithm>
#include <cmath>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

class EmbedStage : public Stage {
 public:
  EmbedStage(const Embed& op, Workspace& workspace)
      : Stage(workspace), op_(op), packed_(workspace.weights.find(op.table)) {
    Offsets own;
    own.add<float>(op.table.columns());
    row_offset_ = own.add<uint8_t>(packed_ != nullptr ? packed_->band_bytes() / packed_->band_rows : 0);
    work_.scratch.reserve_own(own.end);
    for (const LowRank& change : op.adapters) work_.scratch.reserve_own(2 * sizeof(float) * change.rank());
  }

  std::string name() const override { return "embed"; }

  WorkDone run() override {
    const TypeInfo& type = type_info(op_.table.type);
    const int width = op_.out.width;
    const int first = op_.first_column / type.block_weights * type.block_weights;
    const size_t decoded = round_up(op_.first_column + width, type.block_weights) - first;
    work_.pool.for_each(batch_.rows(), [&](int64_t row, int thread) {
      float* floats = work_.scratch.own<float>(thread);
      float* out = work_.buffers[op_.out][row];
      decode_weights(type.type, table_row(batch_.tokens[row], thread) + type.bytes(first), {floats, decoded});
      kernels_.scale(floats + op_.first_column - first, op_.scale, width, out);
      if (op_.rotation) {
        kernels_.hadamard(out, width, op_.rotation->block);
        if (op_.rotation->signs) kernels_.multiply(out, work_.program.vector(op_.rotation->signs), width, out);
      }
      const Span& span = batch_.spans[batch_.span_of_row[row]];
      const int position = batch_.positions[row];
      for (const LowRank& change : op_.adapters)
        add_change(change, span.scale_of(change.adapter), batch_.tokens[row], floats, out);
      if (op_.positions) add_row(*op_.positions, position, floats, out);
      if (op_.types) add_row(*op_.types, position >= span.second_text && op_.types->rows() > 1 ? 1 : 0, floats, out);
    });
    return {};
  }

 private:
  void add_row(const Tensor& table, int row, float* spare, float* out) const {
    decode_weights(table.type, table.row(row), {spare, static_cast<size_t>(op_.out.width)});
    kernels_.add(out, spare, op_.out.width, out);
  }

  void add_change(const LowRank& change, float scale, Token token, float* spare, float* out) const {
    if (scale == 0) return;
    const size_t rank = change.rank();
    decode_weights(change.a.type, change.a.row(token), {spare, rank});
    for (int i = 0; i < op_.out.width; ++i) {
      decode_weights(change.b.type, change.b.row(op_.first_column + i), {spare + rank, rank});
      out[i] += op_.scale * scale * change.scale * kernels_.dot(spare, spare + rank, change.rank());
    }
  }

  // A table that is also the output matrix is read from its packed copy, so that the file's pages stay out of memory.
  const uint8_t* table_row(Token token, int thread) const {
    if (packed_ == nullptr || !packed_->resident) return op_.table.row(token);
    auto* row = work_.scratch.own<uint8_t>(thread, row_offset_);
    unpack_row(*packed_, token, row);
    return row;
  }

  const Embed& op_;
  const PackedMatrix* packed_;
  int64_t row_offset_;
};

class SpliceStage : public Stage {
 public:
  SpliceStage(const Splice& op, Workspace& workspace) : Stage(workspace), op_(op) {}

  std::string name() const override { return "splice"; }

  WorkDone run() override {
    for (int row = 0; row < batch_.rows(); ++row) {
      const quern::Tile* tile = tile_at(batch_.spans[batch_.span_of_row[row]].tiles, batch_.positions[row]);
      if (tile == nullptr) continue;
      const float* features = tile->features_at(batch_.positions[row]) + op_.first_feature;
      float* out = work_.buffers[op_.out][row];
      if (op_.add) {
        kernels_.add(out, features, op_.out.width, out);
      } else {
        std::copy_n(features, op_.out.width, out);
      }
    }
    return {};
  }

 private:
  const Splice& op_;
};

class ElementwiseStage : public Stage {
 public:
  ElementwiseStage(const Elementwise& op, Workspace& workspace) : Stage(workspace), op_(op) {
    work_.scratch.reserve_own(2 * sizeof(float) * op.in.width);
  }

  std::string name() const override { return "elementwise"; }

  WorkDone run() override {
    work_.pool.for_each(batch_.rows(),
                        [&](int64_t row, int thread) { combine(row, work_.scratch.own<float>(thread)); });
    return {};
  }

 private:
  void combine(int row, float* spare) const {
    const int width = op_.in.width;
    const float* now = work_.buffers[op_.in][row];
    if (op_.norm) {
      const int run = op_.norm_width > 0 ? op_.norm_width : width;
      for (int i = 0; i < width; i += run) work_.normalize(*op_.norm, now + i, i, run, spare + i);
      now = spare;
    }
    if (op_.gate) {
      float* gate = spare + width;
      kernels_.activate(work_.buffers[*op_.gate][row], op_.gate->width, op_.gate_activation, gate);
      if (op_.gate->width == width) {
        kernels_.multiply(now, gate, width, spare);
      } else {
        const int run = width / op_.gate->width;
        for (int i = 0; i < width; i += run) kernels_.scale(now + i, gate[i / run], run, spare + i);
      }
      now = spare;
    }
    if (op_.plus) {
      kernels_.add(now, work_.buffers[*op_.plus][row], width, spare);
      now = spare;
    }
    float* out = work_.buffers[op_.out][row];
    kernels_.scale(now, op_.scale, width, out);
    if (!op_.bounds) return;
    const auto [low, high] = *op_.bounds;
    for (int i = 0; i < width; ++i) out[i] = std::clamp(out[i], low, high);
  }

  const Elementwise& op_;
};

class BlendStage : public Stage {
 public:
  BlendStage(const Blend& op, Workspace& workspace) : Stage(workspace), op_(op), ones_(op.out.width, 1.0F) {
    work_.scratch.reserve_own(sizeof(float) * (op.out.width + op.candidates.size()));
  }

  std::string name() const override { return "blend"; }

  WorkDone run() override {
    work_.pool.for_each(batch_.rows(), [&](int64_t row, int thread) { blend(row, work_.scratch.own<float>(thread)); });
    return {};
  }

 private:
  void blend(int row, float* spare) const {
    const int width = op_.out.width;
    const int count = std::ssize(op_.candidates);
    float* shares = spare + width;
    for (int i = 0; i < count; ++i) {
      shares[i] = kernels_.dot(work_.normalized(op_.norm, work_.buffers[op_.candidates[i]][row], width, spare),
                               ones_.data(), width);
    }
    kernels_.softmax(shares, count, shares);
    float* out = work_.buffers[op_.out][row];
    std::fill_n(out, width, 0.0F);
    const auto plain = op_.averages_normed ? std::optional(Norm{.epsilon = op_.norm.epsilon}) : std::nullopt;
    for (int i = 0; i < count; ++i) {
      const float* candidate = work_.normalized(plain, work_.buffers[op_.candidates[i]][row], width, spare);
      kernels_.scale_add(candidate, shares[i], out, width, out);
    }
  }

  const Blend& op_;
  std::vector<float> ones_;
};

class SimilarityStage : public Stage {
 public:
  SimilarityStage(const Similarity& op, Workspace& workspace) : Stage(workspace), op_(op) {}

  std::string name() const override { return "similarity"; }

  WorkDone run() override {
    const int width = op_.a.width / op_.out.width;
    work_.pool.for_each(batch_.rows(), [&](int64_t row, int /*thread*/) {
      for (int i = 0; i < op_.out.width; ++i) {
        const float sum =
            kernels_.dot(work_.buffers[op_.a][row] + i * width, work_.buffers[op_.b][row] + i * width, width) /
            std::sqrt(static_cast<float>(width));
        work_.buffers[op_.out][row][i] = sum == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(sum), 1e-6F)), sum);
      }
    });
    return {};
  }

 private:
  const Similarity& op_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Embed& op, Workspace& workspace) {
  return std::make_unique<EmbedStage>(op, workspace);
}
std::unique_ptr<Stage> make_stage(const Splice& op, Workspace& workspace) {
  return std::make_unique<SpliceStage>(op, workspace);
}
std::unique_ptr<Stage> make_stage(const Elementwise& op, Workspace& workspace) {
  return std::make_unique<ElementwiseStage>(op, workspace);
}
std::unique_ptr<Stage> make_stage(const Blend& op, Workspace& workspace) {
  return std::make_unique<BlendStage>(op, workspace);
}
std::unique_ptr<Stage> make_stage(const Similarity& op, Workspace& workspace) {
  return std::make_unique<SimilarityStage>(op, workspace);
}

}  // namespace quern::cpu
