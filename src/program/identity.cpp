#include "program/identity.h"

#include <algorithm>
#include <set>
#include <type_traits>

#include "base/bits.h"
#include "base/hash.h"

namespace quern {
namespace {

// Hashes ops and lists their tensors. Each struct is taken apart by a binding, so that a field which is added to it
// cannot be forgotten here.
class Walk {
 public:
  Hash hash;
  std::vector<Tensor> tensors;

  template <class... Fields>
  void fields(const Fields&... all) {
    (add(all), ...);
  }

 private:
  template <class Number>
    requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
  void add(Number number) {
    hash.add(std::array{number});
  }
  template <class T>
  void add(const std::optional<T>& maybe) {
    add(maybe.has_value());
    if (maybe) add(*maybe);
  }
  template <class T>
  void add(const std::vector<T>& list) {
    add(list.size());
    for (const T& item : list) add(item);
  }
  void add(const Op& op) {
    add(op.index());
    std::visit([this](const auto& known) { this->add(known); }, op);
  }
  void add(const Tensor& tensor) {
    hash.add(tensor.shape);
    add(tensor.type);
    tensors.push_back(tensor);
  }

#define QUERN_FIELDS(Struct, ...)      \
  void add(const Struct& whole) {      \
    const auto& [__VA_ARGS__] = whole; \
    fields(__VA_ARGS__);               \
  }
  QUERN_FIELDS(Value, buffer, width, offset)
  QUERN_FIELDS(Activation, kind, limit)
  QUERN_FIELDS(Norm, weight, bias, epsilon, center)
  QUERN_FIELDS(Embed, table, first_column, scale, positions, out)
  QUERN_FIELDS(Product, weight, scale, bias, activation)
  QUERN_FIELDS(Projection, product, up, first_input, adds, out)
  QUERN_FIELDS(Linear, in, norm, projections)
  QUERN_FIELDS(Elementwise, in, norm, norm_width, gate, gate_activation, plus, scale, out)
  QUERN_FIELDS(Blend, candidates, norm, out)
  QUERN_FIELDS(HeadTransform, norm, rope)
  QUERN_FIELDS(StoreKv, cache, keys, values, key_transform, value_transform)
  QUERN_FIELDS(Attention, cache, queries, query_transform, scale, out)
  QUERN_FIELDS(CausalConv1d, in, in_gate, taps, weights, activation, out_gate, out)
  QUERN_FIELDS(DeltaRule, head_width, queries, keys, values, beta, gate, gate_bias, rates, floor, out)
  QUERN_FIELDS(Routing, scores, choice_bias, chosen, renormalize, scale)
  QUERN_FIELDS(ExpertMatrices, weights, first_row, scales, activation)
  QUERN_FIELDS(Experts, in, norm, router, routing, gate, up, down, adds, out)
  QUERN_FIELDS(Rope, pairing, turns_per_position, magnitude)
  QUERN_FIELDS(KvCache, heads, key_width, value_width, windowed)
#undef QUERN_FIELDS
};

}  // namespace

uint64_t settings_hash(const Program& program) {
  Walk walk;
  walk.fields(program.window, program.ops, program.ropes, program.caches);
  for (const NamedVector& vector : program.vectors) walk.hash.add(vector.values);
  return walk.hash.value();
}

WeightFiles::WeightFiles(const Program& program) {
  Walk walk;
  walk.fields(program.ops);
  std::set<std::pair<const uint8_t*, Shape>> seen;
  for (Tensor& tensor : walk.tensors) {
    if (tensor.file != nullptr && std::ranges::count(files_, tensor.file) == 0) files_.push_back(tensor.file);
    if (seen.emplace(tensor.data, tensor.shape).second) tensors_.push_back(std::move(tensor));
  }
}

void WeightFiles::check_unchanged() const {
  for (const MappedFile* file : files_) file->check_unchanged();
}

uint64_t WeightFiles::stamp() const {
  Hash hash;
  for (const MappedFile* file : files_) hash.add(file->stamp());
  return hash.value();
}

int64_t WeightFiles::weight_bytes() const {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors_) bytes += tensor.bytes();
  return bytes;
}

uint64_t WeightFiles::weights_hash() const {
  constexpr int64_t kPartBytes = 4 << 20;  // the most that is resident at once
  Hash hash;
  for (const Tensor& tensor : tensors_) {
    const int64_t rows = ceil_div(kPartBytes, tensor.row_bytes());
    for (int64_t first = 0; first < tensor.rows(); first += rows) {
      const Tensor part = tensor.slice_rows(first, std::min(rows, tensor.rows() - first));
      hash.add(std::span(part.data, part.bytes()));
      part.release();
    }
    tensor.release();
  }
  return hash.value();
}

}  // namespace quern
