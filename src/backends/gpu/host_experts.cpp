#include "backends/gpu/host_experts.h"

#include <algorithm>

namespace quern::gpu {

int host_row_width(const Program& program, const HostExpertOptions& options) {
  int width = 0;
  for (const Op& op : program.ops) {
    if (!options.includes(op)) continue;
    const auto& experts = std::get<Experts>(op);
    width = std::max({width, experts.in.width + experts.router.width, experts.out.width});
  }
  return width;
}

HostExperts::HostExperts(const Program& program, const HostExpertOptions& options, Capacity capacity)
    : cpu_(options.make_cpu()) {
  const int width = host_row_width(program, options);
  program_.vectors = program.vectors;
  program_.input = program_.add_value(width);
  program_.logits = program_.embedding = program_.add_value(width);
  for (size_t index = 0; index < program.ops.size(); ++index) {
    if (!options.includes(program.ops[index])) continue;
    Experts op = std::get<Experts>(program.ops[index]);
    op.in = program_.input->slice(0, op.in.width);
    op.router = program_.input->slice(op.in.width, op.router.width);
    op.out = program_.embedding.slice(0, op.out.width);
    op.add = false;
    own_ops_[index] = program_.ops.size();
    program_.ops.emplace_back(op);
  }

  Capacity own = {capacity.step_tokens, capacity.step_tokens, 1, capacity.step_tokens};
  const MemoryNeed need = cpu_->memory_need(program_, own);
  // If a copy of the weights does not fit, half of the room is left for the file's pages.
  const int64_t room = cpu_->free_memory() - need.buffers;
  if (need.weights > room) own.copied_weight_bytes = std::max<int64_t>(room / 2, 0);
  own.copied_weight_bytes = std::min(own.copied_weight_bytes, capacity.copied_weight_bytes);
  cpu_->load(program_, own);
}

void HostExperts::run(size_t op, float* rows, int64_t stride, int count) {
  step_.only_op = own_ops_.at(op);
  step_.embeddings = true;
  step_.tokens.resize(count);
  step_.spans = {{0, count, count}};
  step_.inputs.clear();
  for (int row = 0; row < count; ++row) step_.inputs.push_back(rows + row * stride);
  const Logits results = cpu_->run(step_);
  const int width = std::get<Experts>(program_.ops[*step_.only_op]).out.width;
  for (int row = 0; row < count; ++row) std::copy_n(results.embedding(row), width, rows + row * stride);
}

}  // namespace quern::gpu
