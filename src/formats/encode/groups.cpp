#include "formats/encode/groups.h"

namespace quern::encode {
namespace {

constexpr std::array<float, 32> kZeros = {};

// Plain least squares shrinks a group's largest weights, and a model suffers more from that than from the same error
// spread at random. So a weight costs this much more for each multiple of its group's mean square.
constexpr float kEmphasis = 0.15F;

// Sets lane l of out[i] to value i of group `first` + l.
void transpose(std::span<const float> values, int group, int first, Lanes* out) {
  const float* from[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    const int at = (first + lane) * group;
    from[lane] = at < std::ssize(values) ? &values[at] : kZeros.data();
  }
  for (int i = 0; i < group; i += kLanes) {
    const auto a = read_as<Lanes>(from[0] + i);
    const auto b = read_as<Lanes>(from[1] + i);
    const auto c = read_as<Lanes>(from[2] + i);
    const auto d = read_as<Lanes>(from[3] + i);
    out[i] = Lanes{a[0], b[0], c[0], d[0]};
    out[i + 1] = Lanes{a[1], b[1], c[1], d[1]};
    out[i + 2] = Lanes{a[2], b[2], c[2], d[2]};
    out[i + 3] = Lanes{a[3], b[3], c[3], d[3]};
  }
}

}  // namespace

Quads::Quads(int group, std::span<const float> weights, const float* costs)
    : size_(ceil_div(std::ssize(weights), group * kLanes)) {
  for (int index = 0; index < size_; ++index) {
    Quad& quad = quads_[index];
    quad.size = group;
    transpose(weights, group, index * kLanes, quad.weights);
    if (costs != nullptr) {
      transpose({costs, weights.size()}, group, index * kLanes, quad.costs);
    } else {
      std::fill_n(quad.costs, group, all(1));
    }
    Lanes least = quad.weights[0];
    Lanes most = least;
    Lanes squares = {};
    for (int i = 0; i < group; ++i) {
      least = lesser(least, quad.weights[i]);
      most = greater(most, quad.weights[i]);
      squares += quad.weights[i] * quad.weights[i];
    }
    const Lanes emphasis = ratio(all(kEmphasis * group), squares);
    Lanes total_cost = {};
    for (int i = 0; i < group; ++i) {
      quad.costs[i] *= 1 + emphasis * (quad.weights[i] * quad.weights[i]);
      total_cost += quad.costs[i];
    }
    quad.least = least;
    quad.most = most;
    quad.total_cost = total_cost;
  }
}

}  // namespace quern::encode
