#include "program/identity.h"

#include <algorithm>
#include <set>
#include <string_view>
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
  // What only pictures need does not count, here and below. It changes no state of text, and a picture's state is kept
  // under a digest that covers its projector.
  void add(const std::vector<Op>& ops) {
    const auto counts = [](const Op& op) { return !std::holds_alternative<Splice>(op); };
    add(static_cast<size_t>(std::ranges::count_if(ops, counts)));
    for (const Op& op : ops) {
      if (counts(op)) add(op);
    }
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

  // Saved caches carry this hash, so a field that most models leave at its default counts only where it is set.
  template <class T>
  void add_if(bool is_set, std::string_view name, const T& field) {
    if (!is_set) return;
    hash.add(name);
    add(field);
  }
  template <class T>
  void add_if(std::string_view name, const std::optional<T>& field) {
    add_if(field.has_value(), name, field);
  }

  void add(const Norm& norm) {
    const auto& [weight, bias, epsilon, center, per_run, max_length] = norm;
    fields(weight, bias, epsilon, center);
    add_if(per_run, "per_run", per_run);
    add_if(max_length != 0, "max_length", max_length);
  }
  void add(const Embed& op) {
    const auto& [table, first_column, scale, positions, out, rotation, types, adapters] = op;
    fields(table, first_column, scale, positions, out);
    add_if("rotation", rotation);
    add_if("types", types);
    add_if(!adapters.empty(), "adapters", adapters);
  }
  void add(const Product& product) {
    const auto& [weight, scale, bias, activation, rotation, adapters] = product;
    fields(weight, scale, bias, activation);
    add_if("rotation", rotation);
    add_if(!adapters.empty(), "adapters", adapters);
  }
  void add(const LowRank& change) {
    const auto& [adapter, a, b, scale] = change;
    fields(adapter, a, b, scale);
    // Those that were converted in memory have no file whose stamp would show a change.
    for (const Tensor* tensor : {&a, &b}) {
      if (tensor->file == nullptr) hash.add(std::span(tensor->data, tensor->bytes()));
    }
  }
  void add(const Attention::Mask& mask) {
    const auto& [reach, first_position, window, chunked, ahead] = mask;
    fields(reach, first_position, window, chunked);
    add_if(ahead != 0, "ahead", ahead);
  }
  void add(const HeadTransform& steps) {
    const auto& [norm, rope, rope_first] = steps;
    fields(norm, rope);
    add_if(rope_first, "rope_first", rope_first);
  }
  void add(const Attention& op) {
    const auto& [cache, queries, query_transform, scale, out, mask, position_scale, score_cap, sinks, token_sinks,
                 continues, log_totals, selection, distance_bias, result_rope, sees_whole_tiles] = op;
    fields(cache, queries, query_transform, scale, out);
    add_if(mask != Attention::Mask{}, "mask", mask);
    add_if("position_scale", position_scale);
    add_if(score_cap != 0, "score_cap", score_cap);
    add_if("sinks", sinks);
    add_if("token_sinks", token_sinks);
    add_if(continues, "continues", continues);
    add_if("log_totals", log_totals);
    add_if("selection", selection);
    add_if("distance_bias", distance_bias);
    add_if("result_rope", result_rope);
  }
  void add(const PositionScale& scale) {
    const auto& [growth, period, offset, smooth] = scale;
    fields(growth, period, offset);
    add_if(smooth, "smooth", smooth);
  }
  void add(const Elementwise& op) {
    const auto& [in, norm, norm_width, gate, gate_activation, plus, scale, out, bounds] = op;
    fields(in, norm, norm_width, gate, gate_activation, plus, scale, out);
    add_if("bounds", bounds);
  }
  void add(const Blend& op) {
    const auto& [candidates, norm, out, averages_normed] = op;
    fields(candidates, norm, out);
    add_if(averages_normed, "averages_normed", averages_normed);
  }
  void add(const CausalConv1d& op) {
    const auto& [in, in_gate, taps, weights, activation, out_gate, out, bias, dilation, token_weights] = op;
    fields(in, in_gate, taps, weights, activation, out_gate, out);
    add_if("bias", bias);
    add_if(dilation != 1, "dilation", dilation);
    add_if("token_weights", token_weights);
  }
  void add(const DeltaRule& op) {
    const auto& [head_width, queries, keys, values, beta, gate, gate_bias, rates, floor, out, grouped_heads] = op;
    fields(head_width, queries, keys, values, beta, gate, gate_bias, rates, floor, out);
    add_if(grouped_heads, "grouped_heads", grouped_heads);
  }
  void add(const Routing& routing) {
    const auto& [scores, choice_bias, chosen, renormalize, scale, groups, chosen_groups, group_best, chooses_by_logits,
                 weights_input, table, least_total] = routing;
    fields(scores, choice_bias, chosen, renormalize, scale);
    add_if(routing.has_groups(), "groups", std::vector{groups, chosen_groups, group_best});
    add_if(chooses_by_logits, "chooses_by_logits", chooses_by_logits);
    add_if(weights_input, "weights_input", weights_input);
    add_if("table", table);
    add_if(least_total != Routing{}.least_total, "least_total", least_total);
  }
  void add(const ExpertMatrices& matrices) {
    const auto& [weights, first_row, scales, activation, biases, rotation] = matrices;
    fields(weights, first_row, scales, activation);
    add_if("biases", biases);
    add_if("rotation", rotation);
  }
  void add(const Experts& op) {
    const auto& [in, norm, router, routing, gate, up, down, adds, out, gated] = op;
    fields(in, norm, router, routing);
    if (gated) add(gate);
    fields(up, down, adds, out);
  }
  void add(const Rope& rope) {
    const auto& [pairing, turns_per_position, magnitude, offset, lag, axes] = rope;
    fields(pairing, turns_per_position, magnitude);
    add_if(offset != 0, "offset", offset);
    add_if(lag != 0, "lag", lag);
  }
  void add(const KvCache& cache) {
    const auto& [heads, key_width, value_width, windowed, values_in_keys, stride] = cache;
    fields(heads, key_width, value_width, windowed);
    add_if(values_in_keys, "values_in_keys", values_in_keys);
    add_if(stride != 0, "stride", stride);
  }

#define QUERN_FIELDS(Struct, ...)      \
  void add(const Struct& whole) {      \
    const auto& [__VA_ARGS__] = whole; \
    fields(__VA_ARGS__);               \
  }
  QUERN_FIELDS(Value, buffer, width, offset)
  QUERN_FIELDS(Activation, kind, limit)
  QUERN_FIELDS(Projection, product, up, first_input, adds, out)
  QUERN_FIELDS(Linear, in, norm, projections)
  QUERN_FIELDS(Bounds, low, high)
  QUERN_FIELDS(Splice, out, first_feature, adds)
  QUERN_FIELDS(StoreKv, cache, keys, values, key_transform, value_transform)
  QUERN_FIELDS(Rotation, block, signs, head_width, key_heads)
  QUERN_FIELDS(SelectiveScan, state_width, values, b, c, step, step_bias, rates, skip, gate, out)
  QUERN_FIELDS(EmbedNgrams::Head, tokens, first_row, rows)
  QUERN_FIELDS(EmbedNgrams, table, scale, multipliers, heads, boundary, out)
  QUERN_FIELDS(MixStreams, streams, in, weights, epsilon, iterations, adds, out)
  QUERN_FIELDS(Similarity, a, b, out)
  QUERN_FIELDS(PoolBlocks, block, in, gates, gate_bias, out)
  QUERN_FIELDS(Indexer, cache, queries, query_transform, weights, out)
  QUERN_FIELDS(Selection, blocks, block, with_tail)
  QUERN_FIELDS(DistanceBias, features, table, extent)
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
