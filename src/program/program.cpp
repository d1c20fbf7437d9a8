#include "program/program.h"

#include <algorithm>
#include <cmath>

namespace quern {
namespace {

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

bool is_recurrent(const Program& program) {
  return std::ranges::any_of(program.ops, [](const Op& op) { return traits_of(op).state.recurrent_size.has_value(); });
}

size_t first_stateless_op(const Program& program) {
  size_t end = program.drafter ? program.drafter->first_op : program.ops.size();
  while (end > 0 && !traits_of(program.ops[end - 1]).state.writes) --end;
  return end;
}

std::optional<Value> hidden_for_drafts(const Program& program) {
  if (program.mtp_head) return program.embedding;
  return program.drafter ? program.drafter->hidden : std::nullopt;
}

std::optional<std::string> find_broken_tensor(const Program& program) {
  for (const NamedVector& vector : program.vectors) {
    if (!all_finite(vector.values)) return vector.name;
  }
  for (const Op& op : program.ops) {
    for (const Tensor& tensor : weights_of(op)) {
      if (!all_finite(tensor)) return tensor.name;
    }
  }
  return std::nullopt;
}

}  // namespace quern
