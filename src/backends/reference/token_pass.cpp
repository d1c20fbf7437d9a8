#include "backends/reference/token_pass.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/same_math.h"

namespace quern::reference {
namespace {

void scale_to_unit_length(std::span<double> x) {
  const double length = std::sqrt(dot(x, x) + 1e-6);
  for (double& feature : x) feature /= length;
}

// Takes the experts of all but the best groups out of the choice.
void keep_best_groups(Row& merits, const Routing& routing) {
  const int size = std::ssize(merits) / routing.groups;
  Row group_merits;
  for (int group = 0; group < routing.groups; ++group) {
    Row best(routing.group_best);
    std::ranges::partial_sort_copy(part(merits, group, size), best, std::greater());
    group_merits.push_back(std::accumulate(best.begin(), best.end(), 0.0));
  }
  for (int group = 0; group < routing.groups; ++group) {
    int better = 0;
    for (int other = 0; other < routing.groups; ++other)
      better += (other < group ? group_merits[other] >= group_merits[group] : group_merits[other] > group_merits[group])
                    ? 1
                    : 0;
    if (better >= routing.chosen_groups)
      std::ranges::fill(part(merits, group, size), -std::numeric_limits<double>::infinity());
  }
}

}  // namespace

TokenPass::TokenPass(const Program& program, const Capacity& capacity, State& state, const Span& span, int position,
                     Token token)
    : program_(program), capacity_(capacity), state_(state), span_(span), position_(position), token_(token) {
  for (const int width : program.buffer_widths) buffers_.emplace_back(width, std::numeric_limits<double>::quiet_NaN());
}

void TokenPass::run(size_t first, size_t end) {
  for (op_ = first; op_ < end; ++op_) std::visit([this](const auto& op) { run(op); }, program_.ops[op_]);
}

Row TokenPass::read(Value value) const {
  const auto first = buffers_[value.buffer].begin() + value.offset;
  return {first, first + value.width};
}

void TokenPass::write(Value value, const Row& row, bool add) {
  double* out = &buffers_[value.buffer][value.offset];
  for (int i = 0; i < value.width; ++i) out[i] = add ? out[i] + row[i] : row[i];
}

Row TokenPass::read_normed(Value value, const std::optional<Norm>& norm) const {
  Row x = read(value);
  if (norm) normalize(x, *norm, program_);
  return x;
}

Row TokenPass::read_heads(Value value, int head_width, const HeadTransform& steps) const {
  Row x = read(value);
  for (int head = 0; head < value.width / head_width; ++head) {
    const auto features = part(x, head, head_width);
    if (steps.norm && !steps.rope_first) normalize(features, *steps.norm, program_, head);
    if (steps.rope) rotate(features, program_.ropes[*steps.rope], position_, coordinates_);
    if (steps.norm && steps.rope_first) normalize(features, *steps.norm, program_, head);
  }
  return x;
}

std::span<double> TokenPass::own_state() {
  const std::span<double> state = state_.recurrent(op_, span_);
  if (position_ == 0) std::ranges::fill(state, 0);
  return state;
}

void TokenPass::add_change(const LowRank& change, const Row& hidden, Row& sum) const {
  const Row more = multiply(change.b, hidden);
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += more[i] * change.scale * span_.scale_of(change.adapter);
}

void TokenPass::run(const Embed& op) {
  Row row = decode_row(op.table, token_);
  for (const LowRank& change : op.adapters) add_change(change, decode_row(change.a, token_), row);
  if (op.rotation) {
    const auto used = std::span(row).subspan(op.first_column, op.out.width);
    hadamard(used, op.rotation->block);
    for (size_t i = 0; i < used.size() && op.rotation->signs; ++i) used[i] *= program_.vector(op.rotation->signs)[i];
  }
  Row x(op.out.width);
  if (op.positions) x = decode_row(*op.positions, position_);
  for (int i = 0; i < op.out.width; ++i) x[i] += op.scale * row[op.first_column + i];
  write(op.out, x);
  if (op.types)
    write(op.out, decode_row(*op.types, position_ < span_.second_text || op.types->rows() == 1 ? 0 : 1), true);
}

void TokenPass::run(const EmbedNgrams& op) {
  const std::span<double> earlier = own_state();
  std::vector<Token> tokens = {token_};
  for (const double token : earlier) tokens.push_back(position_ == 0 ? op.boundary : static_cast<Token>(token));
  std::copy(tokens.begin(), tokens.end() - 1, earlier.begin());
  Row out;
  for (const EmbedNgrams::Head& head : op.heads) {
    for (const double feature : decode_row(op.table, op.row_of(head, tokens))) out.push_back(op.scale * feature);
  }
  write(op.out, out);
}

Row TokenPass::apply(const Product& product, std::span<const double> x) const {
  x = x.first(product.weight.columns());
  Row y = product.rotation ? multiply(product.weight, rotated(x, *product.rotation, program_))
                           : multiply(product.weight, x);
  for (const LowRank& change : product.adapters) add_change(change, multiply(change.a, x), y);
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = activate(product.scale * y[i] + (product.bias ? program_.vector(product.bias)[i] : 0), product.activation);
  }
  return y;
}

void TokenPass::run(const Linear& op) {
  const Row x = read_normed(op.in, op.norm);
  for (const Projection& projection : op.projections) {
    const auto input = std::span(x).subspan(projection.first_input);
    Row y = apply(projection.product, input);
    if (projection.up) std::ranges::transform(y, apply(*projection.up, input), y.begin(), std::multiplies());
    write(projection.out, y, projection.add);
  }
}

void TokenPass::run(const Elementwise& op) {
  Row x = read_heads(op.in, op.norm_width > 0 ? op.norm_width : op.in.width, {op.norm});
  if (op.gate) {
    const Row gate = read(*op.gate);
    for (size_t i = 0; i < x.size(); ++i) x[i] *= activate(gate[i / (x.size() / gate.size())], op.gate_activation);
  }
  if (op.plus) std::ranges::transform(x, read(*op.plus), x.begin(), std::plus());
  for (double& feature : x) {
    feature *= op.scale;
    if (op.bounds) feature = std::clamp<double>(feature, op.bounds->low, op.bounds->high);
  }
  write(op.out, x);
}

void TokenPass::run(const Splice& op) {
  const Tile* tile = tile_at(span_.tiles, position_);
  if (tile == nullptr) return;
  const float* features = tile->features_at(position_) + op.first_feature;
  write(op.out, {features, features + op.out.width}, op.add);
}

void TokenPass::run(const Blend& op) {
  Row scores;
  for (const Value candidate : op.candidates) {
    const Row normed = read_normed(candidate, op.norm);
    scores.push_back(std::accumulate(normed.begin(), normed.end(), 0.0));
  }
  const Row weights = softmax(scores);
  for (size_t index = 0; index < weights.size(); ++index) {
    Row y = read(op.candidates[index]);
    if (op.averages_normed) normalize(y, {.epsilon = op.norm.epsilon}, program_);
    for (double& feature : y) feature *= weights[index];
    write(op.out, y, index > 0);
  }
}

void TokenPass::run(const MixStreams& op) {
  const int width = op.in.width / op.streams;
  const int outputs = op.out.width / width;
  std::vector<Row> weights;
  for (int i = 0; i < op.streams; ++i) {
    const Row given = op.weights ? read(op.weights->slice(i * outputs, outputs)) : Row(outputs, 1.0 / op.streams);
    for (double& weight : weights.emplace_back(op.iterations > 0 ? softmax(given) : given)) weight += op.epsilon;
  }
  for (int iteration = 0; iteration < op.iterations; ++iteration) {
    for (Row& row : weights) {
      const double total = iteration == 0 ? 1 : std::accumulate(row.begin(), row.end(), double{op.epsilon});
      for (double& weight : row) weight /= total;
    }
    for (int j = 0; j < outputs; ++j) {
      double total = op.epsilon;
      for (const Row& row : weights) total += row[j];
      for (Row& row : weights) row[j] /= total;
    }
  }
  const Row in = read(op.in);
  Row out(op.out.width);
  for (int i = 0; i < op.streams; ++i) {
    for (int at = 0; at < op.out.width; ++at) out[at] += weights[i][at / width] * in[i * width + at % width];
  }
  write(op.out, out, op.add);
}

void TokenPass::run(const Similarity& op) {
  const int width = op.a.width / op.out.width;
  Row out;
  for (int first = 0; first < op.a.width; first += width) {
    const double sum = dot(read(op.a.slice(first, width)), read(op.b.slice(first, width))) / std::sqrt(width);
    out.push_back(sum == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(sum), 1e-6)), sum));
  }
  write(op.out, out);
}

void TokenPass::run(const CausalConv1d& op) {
  const int channels = op.in.width;
  Row newest = read(op.in);
  if (op.in_gate) std::ranges::transform(newest, read(*op.in_gate), newest.begin(), std::multiplies());
  const std::span<double> earlier = own_state();
  Row inputs(earlier.begin(), earlier.end());  // [position][channel], oldest first
  inputs.insert(inputs.end(), newest.begin(), newest.end());
  std::copy(inputs.begin() + channels, inputs.end(), earlier.begin());

  Row out(channels);
  if (op.bias) std::copy_n(program_.vector(op.bias), channels, out.begin());
  const Row more = op.token_weights ? read(*op.token_weights) : Row(op.taps);
  const int part_channels = channels / (std::ssize(more) / op.taps);
  for (int tap = 0; tap < op.taps; ++tap) {
    for (int i = 0; i < channels; ++i) {
      const double weight =
          program_.vector(op.weights)[tap * channels + i] + part(more, i / part_channels, op.taps)[op.taps - 1 - tap];
      out[i] += weight * inputs[tap * op.dilation * channels + i];
    }
  }
  for (double& feature : out) feature = activate(feature, op.activation);
  if (op.out_gate) std::ranges::transform(out, read(*op.out_gate), out.begin(), std::multiplies());
  write(op.out, out);
}

void TokenPass::run(const DeltaRule& op) {
  const int width = op.head_width;
  const int key_heads = op.keys.width / width;
  const int value_heads = op.values.width / width;
  Row queries = read(op.queries);
  Row keys = read(op.keys);
  for (int head = 0; head < key_heads; ++head) {
    scale_to_unit_length(part(queries, head, width));
    scale_to_unit_length(part(keys, head, width));
  }
  const Row values = read(op.values);
  const Row beta = read(op.beta);
  const Row gate = read(op.gate);
  const auto decay = [&](int head, int key_feature) {
    const int index = op.gate.width == value_heads ? head : head * width + key_feature;
    const double input = gate[index] + (op.gate_bias ? program_.vector(op.gate_bias)[index] : 0);
    const double rate = program_.vector(op.rates)[head];
    return same_math::exp(op.floor ? *op.floor * sigmoid(-rate * input) : rate * softplus(input));
  };

  const std::span<double> matrices = own_state();
  Row out(op.out.width);
  Row decays(width);
  for (int head = 0; head < value_heads; ++head) {
    const int key_head = op.grouped_heads ? head / (value_heads / key_heads) : head % key_heads;
    const auto query = part(queries, key_head, width);
    const auto key = part(keys, key_head, width);
    for (int i = 0; i < width; ++i) decays[i] = decay(head, i);
    for (int feature = head * width; feature < (head + 1) * width; ++feature) {
      const auto column = part(matrices, feature, width);  // of S, for one value feature
      for (int i = 0; i < width; ++i) column[i] *= decays[i];
      const double correction = sigmoid(beta[head]) * (values[feature] - dot(column, key));
      for (int i = 0; i < width; ++i) column[i] += key[i] * correction;
      out[feature] = dot(column, query) / std::sqrt(width);
    }
  }
  write(op.out, out);
}

void TokenPass::run(const SelectiveScan& op) {
  const int heads = op.step.width;
  const int groups = op.b.width / op.state_width;
  const Row values = read(op.values);
  const Row b = read(op.b);
  const Row c = read(op.c);
  const Row steps = read(op.step);
  const Row gate = read(op.gate);
  const std::span<double> matrices = own_state();
  Row out(op.out.width);
  for (int feature = 0; feature < op.values.width; ++feature) {
    const int head = feature / (op.values.width / heads);
    const int group = head / (heads / groups);
    const double step = softplus(steps[head] + program_.vector(op.step_bias)[head]);
    const double decay = same_math::exp(step * program_.vector(op.rates)[head]);
    const auto column = part(matrices, feature, op.state_width);  // of S
    for (int i = 0; i < op.state_width; ++i)
      column[i] = decay * column[i] + b[group * op.state_width + i] * step * values[feature];
    out[feature] = (dot(column, part(c, group, op.state_width)) + program_.vector(op.skip)[head] * values[feature]) *
                   activate(gate[feature], {Activation::kSilu});
  }
  write(op.out, out);
}

// The chosen experts, each with its weight.
std::vector<std::pair<int, double>> TokenPass::route(const Row& router, const Routing& routing) const {
  Row scores = softmax(router);
  if (routing.scores == Routing::kSigmoid) std::ranges::transform(router, scores.begin(), sigmoid);
  if (routing.scores == Routing::kRootOfSoftplus)
    std::ranges::transform(router, scores.begin(), [](double logit) { return std::sqrt(softplus(logit)); });
  Row merits = routing.chooses_by_logits ? router : scores;
  if (routing.choice_bias) {
    for (size_t i = 0; i < merits.size(); ++i) merits[i] += program_.vector(routing.choice_bias)[i];
  }
  if (routing.has_groups()) keep_best_groups(merits, routing);
  std::vector<std::pair<int, double>> chosen;
  double total = 0;
  while (std::ssize(chosen) < routing.chosen) {
    auto best = static_cast<int>(std::ranges::max_element(merits) - merits.begin());
    if (routing.table)
      best = static_cast<int>(program_.vector(routing.table)[int64_t{token_} * routing.chosen + chosen.size()]);
    merits[best] = -std::numeric_limits<double>::infinity();
    chosen.emplace_back(best, scores[best]);
    total += scores[best];
  }
  const double divisor = routing.renormalize ? std::max<double>(total, routing.least_total) : 1;
  for (auto& [expert, weight] : chosen) weight *= routing.scale / divisor;
  return chosen;
}

Row TokenPass::apply(const ExpertMatrices& matrices, int expert, int rows, const Row& x) const {
  const float scale = matrices.scales ? program_.vector(matrices.scales)[expert] : 1;
  Row y = apply({.weight = matrices.of(expert, rows), .scale = scale, .rotation = matrices.rotation}, x);
  for (int i = 0; i < rows; ++i) {
    if (matrices.biases) y[i] += program_.vector(matrices.biases)[matrices.first_bias(expert) + i];
    y[i] = activate(y[i], matrices.activation);
  }
  return y;
}

void TokenPass::run(const Experts& op) {
  const Row x = read_normed(op.in, op.norm);
  Row sum(op.out.width);
  for (const auto& [expert, weight] : route(read(op.router), op.routing)) {
    Row input = x;
    for (double& feature : input) feature *= op.routing.weights_input ? weight : 1;
    Row hidden = apply(op.up, expert, op.hidden(), input);
    if (op.gated)
      std::ranges::transform(hidden, apply(op.gate, expert, op.hidden(), input), hidden.begin(), std::multiplies());
    const Row y = apply(op.down, expert, op.out.width, hidden);
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += (op.routing.weights_input ? 1 : weight) * y[i];
  }
  write(op.out, sum, op.add);
}

}  // namespace quern::reference
