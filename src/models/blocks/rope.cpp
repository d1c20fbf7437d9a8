#include "models/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/same_math.h"
#include "models/families.h"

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

std::vector<double> divided_turns(const Builder& model, const Rope& rope, std::string_view name) {
  const std::vector<float> divisors = model.floats(name, {rope.pairs()});
  std::vector<double> turns = rope.turns_per_position;
  for (int pair = 0; pair < rope.pairs(); ++pair) {
    if (std::isnan(divisors[pair]) || divisors[pair] <= 0) {
      fail("tensor {} holds {}, but its values must be above 0", name, divisors[pair]);
    }
    turns[pair] /= divisors[pair];
  }
  return turns;
}

bool has_long_rope(const Builder& model) { return model.has("rope_factors_short.weight"); }

void apply_divisors(const Builder& model, Rope& rope) {
  if (model.has("rope_freqs.weight")) {
    rope.turns_per_position = divided_turns(model, rope, "rope_freqs.weight");
  } else if (has_long_rope(model)) {
    // LongRoPE has one set for sequences that fit the original context, and one for longer ones. Keys that are cached
    // cannot change sets, so the choice goes by the longest that a sequence may become.
    const std::vector<double> near = divided_turns(model, rope, "rope_factors_short.weight");
    const std::vector<double> far = divided_turns(model, rope, "rope_factors_long.weight");
    const int context = model.keys().size(kContextInUse, kPositions, model.program().trained_context);
    rope.turns_per_position = context > original_context(model) ? far : near;
  }
}

double read_factor(const Keys& keys, float fallback) {
  return keys.factor(keys.has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear", fallback);
}

double yarn_growth(double factor) { return factor > 1 ? 0.1 * same_math::log(factor) : 0; }

float read_yarn_damping(const Keys& keys) {
  const float damping = keys.real("rope.scaling.yarn_log_multiplier", 0);
  if (damping < 0) keys.reject("rope.scaling.yarn_log_multiplier", "it must be at least 0");
  return damping;
}

double yarn_magnitude(const Keys& keys, const RopeStyle& style, double factor) {
  // llama.cpp's converter puts two settings under this key. Transformers' `attention_factor` replaces the usual
  // magnitude, which is above 1. vLLM's `attn_factor` multiplies it, and serves to lower it.
  const float stated = keys.positive("rope.scaling.yarn_attn_factor", 1);
  if (stated > 1) return stated;
  const double growth = yarn_growth(factor);
  const float damping = read_yarn_damping(keys);
  if (style.yarn_scales_scores && damping > 0) return stated;
  return stated * (1 + growth) / (1 + damping * growth);
}

// YaRN keeps the high frequencies, interpolates the low ones, and ramps between the two.
void apply_yarn(const Builder& model, const RopeStyle& style, double base, double factor, Rope& rope) {
  const Keys& keys = model.keys();
  const double context = original_context(model);
  const auto pair_that_turns = [&](double times) {
    return rope.pairs() * same_math::log(context / (kTurn * times)) / same_math::log(base);
  };
  const double fast = pair_that_turns(keys.positive("rope.scaling.yarn_beta_fast", 32));
  const double slow = pair_that_turns(keys.positive("rope.scaling.yarn_beta_slow", 1));
  const bool whole = keys.flag("rope.scaling.yarn_truncate", style.yarn_truncates);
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
  rope.magnitude = yarn_magnitude(keys, style, factor);
}

void apply_scaling(const Builder& model, const RopeStyle& style, double base, Rope& rope) {
  const Keys& keys = model.keys();
  const std::string_view type = keys.text("rope.scaling.type", "linear");
  if (type == "none" || (type == "longrope" && has_long_rope(model))) return;
  const double factor = read_factor(keys, style.default_factor);
  if (type == "linear") {
    for (double& turns : rope.turns_per_position) turns /= factor;
  } else if (type == "yarn") {
    apply_yarn(model, style, base, factor, rope);
  } else {
    keys.reject("rope.scaling.type", "it must be none, linear, yarn or, with the tensors of its factors, longrope");
  }
}

Rope with_attention_factor(Rope rope, const Keys& keys) {
  rope.magnitude *= keys.positive("rope.scaling.attn_factor", 1);
  return rope;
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

Rope read_plain_rope(const Builder& model, Rope::Pairing pairing, int width, float base) {
  return with_attention_factor(plain_rope(pairing, width, base), model.keys());
}

Rope read_rope(const Builder& model, const RopeStyle& style, int head_width, std::optional<float> base) {
  if (!base) base = read_rope_base(model.keys(), "rope.freq_base", style.default_base);
  Rope rope = plain_rope(style.pairing, read_rope_width(model.keys(), "rope.dimension_count", head_width), *base);
  rope.offset = style.offset;
  apply_divisors(model, rope);
  apply_scaling(model, style, *base, rope);
  return with_attention_factor(std::move(rope), model.keys());
}

int add_rope(const Builder& model, Rope rope) {
  Program& program = model.program();
  const auto index = static_cast<int>(std::ranges::find(program.ropes, rope) - program.ropes.begin());
  if (index == std::ssize(program.ropes)) program.ropes.push_back(std::move(rope));
  return index;
}

int add_block_rope(const Builder& model, Rope rope, int block) {
  rope.lag = block - 1;
  return add_rope(model, std::move(rope));
}

float yarn_score_factor(const Keys& keys) {
  if (keys.text("rope.scaling.type", "") != "yarn") return 1;
  // In these files, the key holds a tenth of what it holds in others.
  const double magnitude = 1 + 10 * read_yarn_damping(keys) * yarn_growth(read_factor(keys, 1));
  return static_cast<float>(magnitude * magnitude);
}

int original_context(const Builder& model) {
  const int stated = model.keys().size("rope.scaling.original_context_length", kPositions.or_zero(), 0);
  return stated > 0 ? stated : static_cast<int>(model.program().trained_context);
}

}  // namespace quern::models
