#include "backends/reference/maths.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/bits.h"
#include "base/same_math.h"
#include "formats/encode.h"

namespace quern::reference {
namespace {

double tanh(double x) { return 2 * sigmoid(2 * x) - 1; }

}  // namespace

double sigmoid(double x) { return 1 / (1 + same_math::exp(-x)); }

double softplus(double x) { return x > 20 ? x : same_math::log(1 + same_math::exp(x)); }

double activate(double x, Activation activation) {
  const double limit = activation.limit;
  switch (activation.kind) {
    case Activation::kNone: break;
    case Activation::kSilu: return x * sigmoid(x);
    case Activation::kGelu: return x / 2 * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::kSigmoid: return sigmoid(x);
    case Activation::kSoftCap: return limit * tanh(x / limit);
    case Activation::kSitu: return limit * tanh(x / limit) * sigmoid(x);
  }
  return x;
}

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Row softmax(Row scores) {
  const double largest = std::ranges::max(scores);
  for (double& score : scores) score = same_math::exp(score - largest);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
  return scores;
}

void normalize(std::span<double> x, const Norm& norm, const Program& program) {
  const auto count = static_cast<double>(x.size());
  if (norm.center) {
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
    for (double& feature : x) feature -= mean;
  }
  const double size = std::sqrt(dot(x, x) / count + norm.epsilon);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] /= size;
    if (norm.weight) x[i] *= program.vector(norm.weight)[i];
    if (norm.bias) x[i] += program.vector(norm.bias)[i];
  }
}

void rotate(std::span<double> x, const Rope& rope, int position) {
  const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
  for (int pair = 0; pair < rope.pairs(); ++pair) {
    const auto [cos, sin] = same_math::cos_sin_turns(position * rope.turns_per_position[pair]);
    double& first = x[adjacent ? 2 * pair : pair];
    double& second = x[adjacent ? 2 * pair + 1 : pair + rope.pairs()];
    const double turned = (first * cos - second * sin) * rope.magnitude;
    second = (first * sin + second * cos) * rope.magnitude;
    first = turned;
  }
}

void round_to(std::span<double> x, WeightType type) {
  // The encoders take only finite numbers, and the others have to reach the logits to be noticed.
  if (!std::isfinite(dot(x, x))) return;
  const TypeInfo& info = type_info(type);
  const double largest = largest_weight(type);
  std::vector<float> blocks(round_up(std::ssize(x), info.block_weights));
  for (size_t i = 0; i < x.size(); ++i) blocks[i] = static_cast<float>(std::clamp(x[i], -largest, largest));
  std::vector<uint8_t> bytes(info.bytes(std::ssize(blocks)));
  encode_weights(type, blocks, bytes.data());
  decode_weights(type, bytes.data(), blocks);
  std::copy_n(blocks.begin(), x.size(), x.begin());
}

Row decode_row(const Tensor& tensor, int64_t row) {
  std::vector<float> weights(tensor.columns());
  decode_weights(tensor.type, tensor.row(row), weights);
  return {weights.begin(), weights.end()};
}

Row multiply(const Tensor& matrix, std::span<const double> x) {
  std::vector<float> weights(matrix.columns());
  Row product(matrix.rows());
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    decode_weights(matrix.type, matrix.row(row), weights);
    product[row] = std::inner_product(weights.begin(), weights.end(), x.begin(), 0.0);
  }
  return product;
}

}  // namespace quern::reference
