#include "backends/cpu/ops/low_rank.h"

#include <algorithm>

namespace quern::cpu {

const float* const* LowRankProducts::add(const Product& product, std::span<const Input* const> inputs, int max_rows,
                                         Offsets& shared) {
  const int64_t stride = round_up(product.weight.rows(), 32) + 16;
  Target& target = targets_.emplace_back(Target{.stride = stride,
                                                .offset = shared.add<float>(max_rows * stride),
                                                .addends = std::vector<const float*>(max_rows)});
  for (size_t i = 0; i < inputs.size(); ++i) {
    const LowRank& change = product.adapters[i];
    const PackedMatrix* b = work_.weights.find(change.b);
    const Input hidden(work_.kernels.of(b->type), *b);
    target.changes.push_back({change,
                              {work_.weights.find(change.a), inputs[i]},
                              b,
                              hidden,
                              shared.add<float>(max_rows * round_up(change.rank(), 16)),
                              shared.add<uint8_t>(hidden.bytes(max_rows))});
  }
  rounds_.resize(std::max(rounds_.size(), inputs.size()));
  return target.addends.data();
}

void LowRankProducts::add_jobs(Target& target, const Span& span, int first_row, int rows) {
  float* sums = work_.scratch.shared<float>(target.offset);
  int round = 0;
  for (Change& change : target.changes) {
    const float scale = span.scale_of(change.source.adapter);
    if (scale == 0) continue;
    change.a.scale = scale * change.source.scale;
    change.hidden.data = work_.scratch.shared<uint8_t>(change.hidden_offset);
    change.hidden.tokens = work_.batch.rows();
    first_jobs_.push_back({change.a,
                           {},
                           first_row,
                           rows,
                           work_.scratch.shared<float>(change.floats_offset),
                           round_up(change.source.rank(), 16)});
    hiddens_.push_back(&change.hidden);
    rounds_[round].push_back({{change.b, &change.hidden}, {}, first_row, rows, sums, target.stride, round > 0});
    ++round;
  }
  for (int row = first_row; row < first_row + rows; ++row)
    target.addends[row] = round > 0 ? sums + row * target.stride : nullptr;
}

WorkDone LowRankProducts::run() {
  if (targets_.empty()) return {};
  first_jobs_.clear();
  hiddens_.clear();
  for (std::vector<Job>& jobs : rounds_) jobs.clear();
  const std::vector<PlacedSpan>& spans = work_.batch.spans;
  for (auto first = spans.begin(), end = first; first != spans.end(); first = end) {
    end = std::find_if(first, spans.end(), [&](const Span& span) {
      return !std::ranges::equal(span.adapter_scales, first->adapter_scales);
    });
    const int end_row = end == spans.end() ? work_.batch.rows() : end->first_row;
    for (Target& target : targets_) add_jobs(target, *first, first->first_row, end_row - first->first_row);
  }

  WorkDone done = work_.matmul.run(first_jobs_);
  for (size_t i = 0; i < first_jobs_.size(); ++i) {
    const Job& job = first_jobs_[i];
    for (int row = job.first_token; row < job.first_token + job.tokens; ++row)
      hiddens_[i]->set(row, job.out + row * job.out_stride);
  }
  for (const std::vector<Job>& jobs : rounds_) done += work_.matmul.run(jobs);
  return done;
}

}  // namespace quern::cpu
