#include "models/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/same_math.h"

namespace quern::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Rope plain_rope(Rope::Pairing pairing, int width, double base) {
  Rope rope = {pairing};
  for (int pair = 0; pair < width / 2; ++pair) {
    rope.turns_per_position.push_back(same_math::exp(-2.0 * pair / width * same_math::log(base)) / kTurn);
  }
  return rope;
}

void apply_divisors(const Builder& model, Rope& rope) {
  constexpr std::string_view kName = "rope_freqs.weight";
  if (!model.has(kName)) return;
  const std::vector<float> divisors = model.floats(kName, {rope.pairs()});
  for (int pair = 0; pair < rope.pairs(); ++pair) {
    if (std::isnan(divisors[pair]) || divisors[pair] <= 0) {
      fail("tensor {} holds {}, but its values must be above 0", kName, divisors[pair]);
    }
    rope.turns_per_position[pair] /= divisors[pair];
  }
}

double yarn_magnitude(const Keys& keys, double factor) {
  // llama.cpp's converter puts two settings under this key. Transformers' `attention_factor` replaces the usual
  // magnitude, which is above 1. vLLM's `attn_factor` multiplies it, and serves to lower it.
  const float stated = keys.positive("rope.scaling.yarn_attn_factor", 1);
  if (stated > 1) return stated;
  const double growth = factor > 1 ? 0.1 * same_math::log(factor) : 0;
  const float damping = keys.real("rope.scaling.yarn_log_multiplier", 0);
  if (damping < 0) keys.reject("rope.scaling.yarn_log_multiplier", "it must be at least 0");
  return stated * (1 + growth) / (1 + damping * growth);
}

// YaRN keeps the high frequencies, interpolates the low ones, and ramps between the two.
void apply_yarn(const Builder& model, double base, double factor, Rope& rope) {
  const Keys& keys = model.keys();
  const int stated = keys.size("rope.scaling.original_context_length", kPositions.or_zero(), 0);
  const auto context = static_cast<double>(stated > 0 ? stated : model.program().trained_context);
  const auto pair_that_turns = [&](double times) {
    return rope.pairs() * same_math::log(context / (kTurn * times)) / same_math::log(base);
  };
  const double fast = pair_that_turns(keys.positive("rope.scaling.yarn_beta_fast", 32));
  const double slow = pair_that_turns(keys.positive("rope.scaling.yarn_beta_slow", 1));
  const bool whole = keys.flag("rope.scaling.yarn_truncate", true);
  const double low = std::max(0.0, whole ? std::floor(fast) : fast);
  const double high = std::min(2.0 * rope.pairs() - 1, whole ? std::ceil(slow) : slow);
  // Files write -1 for "not set".
  if (std::abs(keys.real("rope.scaling.yarn_ext_factor", 1)) != 1) {
    keys.reject("rope.scaling.yarn_ext_factor", "only 1 is supported");
  }
  for (int pair = 0; pair < rope.pairs(); ++pair) {
    const double slowed = std::clamp((pair - low) / std::max(high - low, 0.001), 0.0, 1.0);
    rope.turns_per_position[pair] *= 1 - slowed + slowed / factor;
  }
  rope.magnitude = yarn_magnitude(keys, factor);
}

void apply_scaling(const Builder& model, double base, float default_factor, Rope& rope) {
  const Keys& keys = model.keys();
  const std::string_view type = keys.text("rope.scaling.type", "linear");
  if (type == "none") return;
  const std::string_view factor_key = keys.has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
  // Files write 0 for "not set".
  const double factor = keys.real(factor_key, 0) == 0 ? default_factor : keys.positive(factor_key);
  if (type == "linear") {
    for (double& turns : rope.turns_per_position) turns /= factor;
  } else if (type == "yarn") {
    apply_yarn(model, base, factor, rope);
  } else {
    keys.reject("rope.scaling.type", "only none, linear and yarn are supported");
  }
}

int index_of(Rope rope, const Builder& model) {
  rope.magnitude *= model.keys().positive("rope.scaling.attn_factor", 1);
  Program& program = model.program();
  const auto index = static_cast<int>(std::ranges::find(program.ropes, rope) - program.ropes.begin());
  if (index == std::ssize(program.ropes)) program.ropes.push_back(std::move(rope));
  return index;
}

}  // namespace

float read_rope_base(const Keys& keys, std::string_view key, float fallback) {
  const float base = keys.real(key, fallback);
  if (base <= 1) keys.reject(key, "it must be above 1");
  return base;
}

int read_rope_width(const Keys& keys, std::string_view key, int head_width) {
  const int width = keys.size(key, {2, head_width}, head_width);
  if (width % 2 != 0) keys.reject(key, fmt::format("{} features cannot turn in pairs", width));
  return width;
}

int add_plain_rope(const Builder& model, Rope::Pairing pairing, int width, float base) {
  return index_of(plain_rope(pairing, width, base), model);
}

int add_rope(const Builder& model, Rope::Pairing pairing, int head_width, float default_base, float default_factor) {
  const float base = read_rope_base(model.keys(), "rope.freq_base", default_base);
  Rope rope = plain_rope(pairing, read_rope_width(model.keys(), "rope.dimension_count", head_width), base);
  apply_divisors(model, rope);
  apply_scaling(model, base, default_factor, rope);
  return index_of(std::move(rope), model);
}

}  // namespace quern::models
