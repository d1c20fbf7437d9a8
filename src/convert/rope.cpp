#include "convert/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace quern::convert {
namespace {

// Llama 3.1 scales down the low frequencies, keeps the high ones, and ramps between the two. GGUF holds the result as
// one divisor for each pair.
std::vector<float> llama3_divisors(const Json& rope, double base, int64_t head_size) {
  const double factor = rope["factor"].positive();
  const double few_turns = rope["low_freq_factor"].positive_or(1);
  const double many_turns = rope["high_freq_factor"].positive_or(4);
  const auto context = static_cast<double>(rope["original_max_position_embeddings"].count_or(8192));
  std::vector<float> divisors;
  for (int64_t pair = 0; pair < head_size / 2; ++pair) {
    const double wavelength = 2 * std::numbers::pi * std::pow(base, 2.0 * pair / head_size);
    const double turns = context / wavelength;
    const double kept = turns <= few_turns    ? 0
                        : turns >= many_turns ? 1
                                              : (turns - few_turns) / (many_turns - few_turns);
    divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / factor)));
  }
  return divisors;
}

Json gathered_settings(const Json& config) {
  // Transformers 5 gathers rope_theta and rope_scaling into rope_parameters, by kind of layer if there are several.
  return config["rope_parameters"]["full_attention"].otherwise(config["rope_parameters"]);
}

Json rope_settings(const Json& config) { return config["rope_scaling"].over(gathered_settings(config)).over(config); }

int64_t turned_features(const Json& config, const Json& stated_share, int64_t head_size) {
  const double share = std::min(stated_share.positive_or(1), 1.0F);
  const auto turned = static_cast<int64_t>(share * static_cast<double>(head_size) + 1e-3);
  if (turned == 0 || turned % 2 != 0) {
    config.reject(fmt::format("implies that RoPE turns {} values of a head, which it cannot pair up", turned));
  }
  return turned;
}

// The magnitude of cos and sin, and in latent attention the factor on scores.
void set_yarn_magnitude(const Json& rope, float factor, RopeKind kind, Plan& plan) {
  const auto grown = [factor](double rate) { return 1 + 0.1 * rate * std::log(std::max(factor, 1.0F)); };
  const double own = rope["mscale"].real_or(0);
  const double all = rope["mscale_all_dim"].real_or(0);
  const Json stated = rope["attention_factor"];
  if (kind == RopeKind::kLatent && all != 0) {
    if (own != all) rope["mscale"].reject("must equal mscale_all_dim");
    stated.require_real(1);
    return plan.set("rope.scaling.yarn_log_multiplier", 0.1F * rope["mscale_all_dim"].positive());
  }
  if (!stated && own == 1 && all != 0)
    return plan.set("rope.scaling.yarn_log_multiplier", rope["mscale_all_dim"].positive());
  double magnitude = stated ? stated.positive() : grown(1);
  if (!stated && own != 0 && all != 0)
    magnitude = grown(rope["mscale"].positive()) / grown(rope["mscale_all_dim"].positive());
  if (std::abs(magnitude - grown(1)) < 1e-6) return;
  // Above 1, this key replaces the usual magnitude. Otherwise it multiplies it.
  plan.set("rope.scaling.yarn_attn_factor",
           static_cast<float>(magnitude > 1 + 1e-6 ? magnitude : magnitude / grown(1)));
}

int64_t plan_yarn(const Json& rope, int64_t context, RopeKind kind, Plan& plan) {
  const float factor = rope["factor"].positive();
  const int64_t original = rope["original_max_position_embeddings"].count_or(context);
  if (const float fast = rope["beta_fast"].positive_or(32); fast != 32) plan.set("rope.scaling.yarn_beta_fast", fast);
  if (const float slow = rope["beta_slow"].positive_or(1); slow != 1) plan.set("rope.scaling.yarn_beta_slow", slow);
  plan.set("rope.scaling.yarn_truncate", rope["truncate"].flag_or(true));
  set_yarn_magnitude(rope, factor, kind, plan);
  rope["extrapolation_factor"].require_real(1);
  if (const Json more = rope["attn_factor"]) plan.set("rope.scaling.attn_factor", more.positive());
  plan.set("rope.scaling.type", std::string("yarn"));
  plan.set("rope.scaling.factor", factor);
  plan.set_count("rope.scaling.original_context_length", original);
  // Qwen's model cards have users add the scaling and leave max_position_embeddings as it was.
  return std::max(context, static_cast<int64_t>(std::min(static_cast<double>(factor) * original, 0x1p30)));
}

void plan_long_rope(const Json& rope, int64_t context, int64_t turned, Plan& plan) {
  for (const std::string set : {"long", "short"}) {
    const Json listed = rope[set + "_factor"];
    std::vector<float> divisors;
    for (const Json& divisor : listed.items()) divisors.push_back(divisor.positive());
    if (std::ssize(divisors) != turned / 2) listed.reject(fmt::format("must have {} entries", turned / 2));
    plan.add_values(fmt::format("rope_factors_{}.weight", set), std::move(divisors));
  }
  const int64_t original = rope["original_max_position_embeddings"].count();
  const double factor = rope["factor"].positive_or(static_cast<float>(context) / static_cast<float>(original));
  const double usual = factor > 1 && original > 1 ? std::sqrt(1 + std::log(factor) / std::log(original)) : 1;
  plan.set("rope.scaling.type", std::string("longrope"));
  plan.set("rope.scaling.attn_factor", rope["attention_factor"].positive_or(static_cast<float>(usual)));
  plan.set_count("rope.scaling.original_context_length", original);
}

// Only the first pairs turn, at the frequencies that they would have if all did. GGUF divides the others away.
void plan_proportional(const Json& rope, int64_t head_size, int64_t turned, Plan& plan) {
  constexpr int64_t kLargestHead = 1 << 14;
  rope["factor"].require_real(1);
  if (head_size > kLargestHead) rope.reject(fmt::format("has heads of {} values, which is too many", head_size));
  std::vector<float> divisors(head_size / 2, 1e30F);
  std::fill_n(divisors.begin(), turned / 2, 1.0F);
  plan.add_values("rope_freqs.weight", std::move(divisors));
  plan.set_count("rope.dimension_count", head_size);
}

}  // namespace

int64_t plan_rope(const Json& config, int64_t head_size, Plan& plan, RopeKind kind) {
  const Json rope = rope_settings(config);
  const Json share = rope["partial_rotary_factor"];
  if (kind == RopeKind::kWhole) share.require_real(1);
  // In latent attention the share only repeats qk_rope_head_dim.
  const int64_t turned = turned_features(config, kind == RopeKind::kLatent ? Json() : share, head_size);
  const float base = rope["rope_theta"].positive_or(10000);
  plan.set("rope.freq_base", base);
  plan.set_count("rope.dimension_count", turned);
  plan.ignore_ending(".rotary_emb.inv_freq");

  const int64_t context = config["max_position_embeddings"].count();
  const Json scaling = config["rope_scaling"].otherwise(gathered_settings(config));
  const Json type = scaling["rope_type"].otherwise(scaling["type"]);
  const std::string name = type.text_or("default");
  if (name == "yarn") return plan_yarn(rope, context, kind, plan);
  if (name == "linear") {
    plan.set("rope.scaling.type", name);
    plan.set("rope.scaling.factor", rope["factor"].positive());
  } else if (name == "llama3") {
    plan.add_values("rope_freqs.weight", llama3_divisors(rope, base, turned));
  } else if (name == "longrope" || name == "su") {
    plan_long_rope(rope, context, turned, plan);
  } else if (name == "proportional") {
    plan_proportional(rope, head_size, turned, plan);
  } else if (name != "default" && name != "dynamic") {  // dynamic scaling begins only beyond `context`
    type.reject(
        fmt::format("is \"{}\"; the supported kinds are linear, yarn, llama3, longrope and proportional", name));
  }
  return context;
}

void plan_window_rope(const Json& config, int64_t head_size, Plan& plan) {
  const Json rope = config["rope_parameters"]["sliding_attention"];
  rope["rope_type"].require_text("default");
  plan.set("rope.freq_base_swa", rope["rope_theta"].otherwise(config["rope_theta"]).positive());
  plan.set_count("rope.dimension_count_swa", turned_features(config, rope["partial_rotary_factor"], head_size));
}

void plan_query_growth(const Json& config, Plan& plan) {
  const Json rope = rope_settings(config);
  const Json growth = rope["llama_4_scaling_beta"];
  plan.set("attention.temperature_scale", growth ? growth.single() : 0.0F);
  if (growth) plan.set_count("attention.temperature_length", rope["original_max_position_embeddings"].count());
}

void set_rope_sections(const Json& config, std::vector<int32_t> defaults, Plan& plan) {
  const std::vector<Json> stated = config["rope_scaling"].over(config["rope_parameters"])["mrope_section"].items();
  std::vector<int32_t> sections = std::move(defaults);
  for (size_t i = 0; !stated.empty() && i < sections.size(); ++i) {
    sections[i] = i < stated.size() ? stated[i].count_from_zero_or(0) : 0;
  }
  plan.set("rope.dimension_sections", std::move(sections));
}

}  // namespace quern::convert
