#include "program/program.h"

#include <algorithm>
#include <cmath>

namespace quern {
namespace {

std::vector<Value> present(std::initializer_list<std::optional<Value>> candidates) {
  std::vector<Value> all;
  for (const auto& value : candidates) {
    if (value) all.push_back(*value);
  }
  return all;
}

std::vector<Value> values(const Embed& op) { return {op.out}; }
std::vector<Value> values(const Elementwise& op) { return present({op.in, op.gate, op.plus, op.out}); }
std::vector<Value> values(const StoreKv& op) { return {op.keys, op.values}; }
std::vector<Value> values(const Attention& op) { return {op.queries, op.out}; }
std::vector<Value> values(const CausalConv1d& op) { return present({op.in, op.in_gate, op.out_gate, op.out}); }
std::vector<Value> values(const DeltaRule& op) { return {op.queries, op.keys, op.values, op.beta, op.gate, op.out}; }
std::vector<Value> values(const Experts& op) { return {op.in, op.router, op.out}; }

std::vector<Value> values(const Blend& op) {
  std::vector<Value> all = op.candidates;
  all.push_back(op.out);
  return all;
}

std::vector<Value> values(const Linear& op) {
  std::vector<Value> all = {op.in};
  for (const Projection& projection : op.projections) all.push_back(projection.out);
  return all;
}

bool is_recurrence(const Op& op) {
  return std::holds_alternative<CausalConv1d>(op) || std::holds_alternative<DeltaRule>(op);
}
bool writes_state(const Op& op) { return is_recurrence(op) || std::holds_alternative<StoreKv>(op); }

bool all_finite(const std::vector<float>& numbers) {
  return std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); });
}

bool all_finite(const Tensor& tensor) {
  std::vector<float> row(tensor.columns());
  for (int64_t index = 0; index < tensor.rows(); ++index) {
    decode_weights(tensor.type, tensor.row(index), row);
    if (!all_finite(row)) return false;
  }
  tensor.release();
  return true;
}

}  // namespace

std::vector<Value> values_of(const Op& op) {
  return std::visit([](const auto& known) { return values(known); }, op);
}

std::vector<Tensor> matrices_of(const Op& op) {
  std::vector<Tensor> all;
  if (const auto* linear = std::get_if<Linear>(&op)) {
    for (const Projection& projection : linear->projections) {
      all.push_back(projection.product.weight);
      if (projection.up) all.push_back(projection.up->weight);
    }
  } else if (const auto* experts = std::get_if<Experts>(&op)) {
    for (int expert = 0; expert < experts->router.width; ++expert) {
      all.push_back(experts->gate.of(expert, experts->hidden()));
      all.push_back(experts->up.of(expert, experts->hidden()));
      all.push_back(experts->down.of(expert, experts->out.width));
    }
  }
  return all;
}

std::vector<Tensor> tables_of(const Op& op) {
  const auto* embed = std::get_if<Embed>(&op);
  if (embed == nullptr) return {};
  if (embed->positions) return {embed->table, *embed->positions};
  return {embed->table};
}

bool is_recurrent(const Program& program) { return std::ranges::any_of(program.ops, is_recurrence); }

size_t first_stateless_op(const Program& program) {
  size_t end = program.ops.size();
  while (end > 0 && !writes_state(program.ops[end - 1])) --end;
  return end;
}

std::optional<std::string> find_broken_tensor(const Program& program) {
  for (const NamedVector& vector : program.vectors) {
    if (!all_finite(vector.values)) return vector.name;
  }
  for (const Op& op : program.ops) {
    for (const auto& tensors : {tables_of(op), matrices_of(op)}) {
      for (const Tensor& tensor : tensors) {
        if (!all_finite(tensor)) return tensor.name;
      }
    }
  }
  return std::nullopt;
}

}  // namespace quern
