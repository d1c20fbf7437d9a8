#include "backends/gpu/host_ops.h"

#include <algorithm>

#include "backends/chain.h"
#include "backends/gpu/support.h"
#include "base/error.h"
#include "program/cut.h"

namespace quern::gpu {

std::vector<bool> ops_on_host(const Program& program, const Capacity& capacity, const HostOptions& options) {
  const std::vector<std::string> missing = missing_by_op(program, capacity);
  std::vector<bool> on_host;
  for (size_t op = 0; op < program.ops.size(); ++op) {
    if (!missing[op].empty() && (!options.make_cpu || is_dense(program.ops[op])))
      fail("the GPU has no op for {}", missing[op]);
    const auto* experts = std::get_if<Experts>(&program.ops[op]);
    on_host.push_back(!missing[op].empty() ||
                      (experts != nullptr && options.experts.contains(experts->down.weights.name)));
  }
  return on_host;
}

Exchange::Exchange(const Op& op) {
  const auto add = [](std::vector<Value>& list, int& width, Value value) {
    if (value.width == 0 || std::ranges::count(list, value) > 0) return;
    list.push_back(value);
    width += value.width;
  };
  const OpTraits traits = traits_of(op);
  for (const Value value : traits.reads) add(reads, read_width, value);
  for (const Value value : traits.writes) add(writes, write_width, value);
}

int host_row_width(const Program& program, const std::vector<bool>& on_host) {
  int width = 0;
  for (size_t op = 0; op < program.ops.size(); ++op) {
    if (!on_host[op]) continue;
    const Exchange exchange(program.ops[op]);
    width = std::max({width, exchange.read_width, exchange.write_width});
  }
  return width;
}

// Each op keeps its own values, between copies from the program's input and copies to its embedding.
HostOps::HostOps(const Program& program, const std::vector<bool>& on_host, Backend& cpu)
    : program_{.window = program.window,
               .buffer_widths = program.buffer_widths,
               .vectors = program.vectors,
               .ropes = program.ropes,
               .caches = program.caches},
      cpu_(cpu) {
  const int width = host_row_width(program, on_host);
  const Value input = *(program_.input = program_.add_value(width));
  program_.logits = program_.embedding = program_.add_value(width);
  std::vector<Op>& ops = program_.ops;
  for (size_t op = 0; op < program.ops.size(); ++op) {
    if (!on_host[op]) continue;
    const Exchange exchange(program.ops[op]);
    const size_t first = ops.size();
    int column = 0;
    for (const Value value : exchange.reads)
      ops.emplace_back(
          Elementwise{.in = input.slice(std::exchange(column, column + value.width), value.width), .out = value});
    ops.push_back(program.ops[op]);
    column = 0;
    for (const Value value : exchange.writes) {
      ops.emplace_back(Elementwise{
          .in = value, .out = program_.embedding.slice(std::exchange(column, column + value.width), value.width)});
    }
    parts_[op] = {{first, ops.size()}, exchange.write_width};
  }
  ops.emplace_back(Elementwise{.in = input, .out = program_.logits});  // a head, which never runs
  keep_own_caches(program_);
}

MemoryNeed HostOps::memory_need(const Capacity& capacity) const {
  return cpu_.memory_need(program_, with_all_outputs(capacity));
}

void HostOps::load(const Capacity& capacity) {
  Capacity own = with_all_outputs(capacity);
  const MemoryNeed need = memory_need(own);
  const int64_t room = cpu_.free_memory() - need.buffers - state_bytes(need, own);
  // If a copy of the weights does not fit, half of the room is left for the file's pages.
  if (need.weights > room) own.copied_weight_bytes = std::clamp<int64_t>(room / 2, 0, own.copied_weight_bytes);
  cpu_.load(program_, own);
}

void HostOps::copy_state(const std::vector<Copy>& copies) {
  if (!copies.empty()) cpu_.run({.copies = copies});
}

void HostOps::run(size_t op, const Step& step, bool wanted_only, float* rows, int64_t stride) {
  const Part& part = parts_.at(op);
  step_.only_ops = part.ops;
  step_.embeddings = true;
  step_.tokens.clear();
  step_.spans.clear();
  step_.inputs.clear();
  auto end = step.tokens.begin();
  for (Span span : step.spans) {
    end += span.tokens;
    const int tokens = wanted_only ? span.outputs : span.tokens;
    span.position += span.tokens - tokens;
    span.tokens = span.outputs = tokens;
    step_.tokens.insert(step_.tokens.end(), end - tokens, end);
    if (tokens > 0) step_.spans.push_back(span);
  }
  const int count = std::ssize(step_.tokens);
  for (int row = 0; row < count; ++row) step_.inputs.push_back(rows + row * stride);
  const Logits results = cpu_.run(step_);
  for (int row = 0; row < count; ++row) std::copy_n(results.embedding(row), part.write_width, rows + row * stride);
}

}  // namespace quern::gpu
