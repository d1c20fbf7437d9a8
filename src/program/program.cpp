#include "program/program.h"

#include <algorithm>
#include <cmath>

namespace quern {
namespace {

std::vector<Value> values(const Embed& op) { return {op.out}; }
std::vector<Value> values(const StoreKv& op) { return {op.keys, op.values}; }
std::vector<Value> values(const Attention& op) { return {op.queries, op.out}; }

std::vector<Value> values(const Linear& op) {
  std::vector<Value> all = {op.in};
  for (const Projection& projection : op.projections) all.push_back(projection.out);
  return all;
}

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

std::vector<const Tensor*> matrices_of(const Op& op) {
  std::vector<const Tensor*> all;
  if (const auto* linear = std::get_if<Linear>(&op)) {
    for (const Projection& projection : linear->projections) {
      all.push_back(&projection.weight);
      if (projection.up) all.push_back(&*projection.up);
    }
  }
  return all;
}

std::vector<const Tensor*> tables_of(const Op& op) {
  const auto* embed = std::get_if<Embed>(&op);
  if (embed == nullptr) return {};
  if (embed->positions) return {&embed->table, &*embed->positions};
  return {&embed->table};
}

size_t first_stateless_op(const Program& program) {
  size_t end = program.ops.size();
  while (end > 0 && !std::holds_alternative<StoreKv>(program.ops[end - 1])) --end;
  return end;
}

std::optional<std::string> find_broken_tensor(const Program& program) {
  for (const NamedVector& vector : program.vectors) {
    if (!all_finite(vector.values)) return vector.name;
  }
  for (const Op& op : program.ops) {
    for (const auto& tensors : {tables_of(op), matrices_of(op)}) {
      for (const Tensor* tensor : tensors) {
        if (!all_finite(*tensor)) return tensor->name;
      }
    }
  }
  return std::nullopt;
}

}  // namespace quern
