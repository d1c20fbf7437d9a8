#include "backends/reference/maths.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "backends/kv_format.h"
#include "base/bits.h"
#include "base/same_math.h"
#include "formats/encode.h"

namespace quern::reference {
namespace {

double tanh(double x) { return 2 * sigmoid(2 * x) - 1; }

// The standard normal distribution function, by a series whose terms all have one sign.
double normal_share_below(double x) {
  if (std::abs(x) > 9) return x > 0 ? 1 : 0;
  double sum = x;
  double term = x;
  for (int n = 3; std::abs(term) > 1e-17 * std::abs(sum); n += 2) sum += term *= x * x / n;
  return 0.5 + sum * same_math::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
}

// One block, as kv_format.h describes.
void round_to_nibbles(std::span<double> x) {
  const auto [least, most] = std::ranges::minmax(x);
  const double extreme = most > -least ? most : least;
  if (extreme == 0) return;
  Row best;
  double best_fit = -1;
  for (const float level : kExtremeLevels) {
    Row codes(x.size());
    for (size_t i = 0; i < x.size(); ++i) codes[i] = std::clamp(std::nearbyint(x[i] * level / extreme), -8.0, 7.0);
    const double fit = dot(x, codes) * dot(x, codes) / dot(codes, codes);
    if (fit <= best_fit) continue;
    best_fit = fit;
    best = codes;
  }
  double scale = dot(x, x) / dot(x, best);
  round_to({&scale, 1}, WeightType::kF16, 1);
  for (size_t i = 0; i < x.size(); ++i) x[i] = scale * best[i];
}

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
    case Activation::kGeluErf: return x * normal_share_below(x);
    case Activation::kReluSquared: return x < 0 ? 0 : x * x;
    case Activation::kSoftplus: return softplus(x);
    case Activation::kClamp: return std::clamp(x, -limit, limit);
    case Activation::kClampedSilu: return std::min(x, limit) * sigmoid(std::min(x, limit));
    case Activation::kOaiGate: return std::min(x, limit) * sigmoid(1.702 * std::min(x, limit));
    case Activation::kOaiUp: return std::clamp(x, -limit, limit) + 1;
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

void normalize(std::span<double> x, const Norm& norm, const Program& program, int run) {
  const size_t first = norm.per_run ? run * x.size() : 0;
  const auto count = static_cast<double>(x.size());
  if (norm.max_length != 0) {
    for (size_t i = 0; i < x.size() && norm.weight; ++i) x[i] *= program.vector(norm.weight)[first + i];
    const double factor = std::min(1.0, norm.max_length / (std::sqrt(dot(x, x)) + norm.epsilon));
    for (double& feature : x) feature *= factor;
    return;
  }
  if (norm.center) {
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / count;
    for (double& feature : x) feature -= mean;
  }
  const double size = std::sqrt(dot(x, x) / count + norm.epsilon);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] /= size;
    if (norm.weight) x[i] *= program.vector(norm.weight)[first + i];
    if (norm.bias) x[i] += program.vector(norm.bias)[first + i];
  }
}

void rotate(std::span<double> x, const Rope& rope, int position, const Coordinates& coordinates) {
  x = x.subspan(rope.offset);
  const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
  for (int pair = 0; pair < rope.pairs(); ++pair) {
    const auto [cos, sin] =
        same_math::cos_sin_turns(rope.position_for(pair, position, coordinates) * rope.turns_per_position[pair]);
    double& first = x[adjacent ? 2 * pair : pair];
    double& second = x[adjacent ? 2 * pair + 1 : pair + rope.pairs()];
    const double turned = (first * cos - second * sin) * rope.magnitude;
    second = (first * sin + second * cos) * rope.magnitude;
    first = turned;
  }
}

void hadamard(std::span<double> x, int block) {
  const Row given(x.begin(), x.end());
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t row = i % block;
    double sum = 0;
    for (size_t j = 0; j < static_cast<size_t>(block); ++j)
      sum += std::popcount(row & j) % 2 == 0 ? given[i - row + j] : -given[i - row + j];
    x[i] = sum / std::sqrt(block);
  }
}

Row rotated(std::span<const double> x, const Rotation& rotation, const Program& program) {
  const int width = rotation.head_width > 0 ? rotation.head_width : std::ssize(x);
  const int repeats = std::max<int>(std::ssize(x) / width / rotation.key_heads, 1);
  Row y(x.size());
  for (int i = 0; i < std::ssize(x); ++i) {
    const int head = i / width % repeats * rotation.key_heads + i / width / repeats;
    y[i] = x[head * width + i % width] * (rotation.signs ? program.vector(rotation.signs)[i] : 1);
  }
  hadamard(y, rotation.block);
  return y;
}

void round_to(std::span<double> x, WeightType type, int hadamard_block) {
  // The encoders take only finite numbers, and the others have to reach the logits to be noticed.
  if (!std::isfinite(dot(x, x))) return;
  if (type == WeightType::kQ4_0) {
    hadamard(x, hadamard_block);
    for (size_t first = 0; first < x.size(); first += kKvBlock)
      round_to_nibbles(x.subspan(first, std::min<size_t>(kKvBlock, x.size() - first)));
    hadamard(x, hadamard_block);
    return;
  }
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
