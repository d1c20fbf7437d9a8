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

int64_t plan_yarn(const Json& rope, int64_t context, Plan& plan) {
  const float factor = rope["factor"].positive();
  const int64_t original = rope["original_max_position_embeddings"].count_or(context);
  rope["beta_fast"].require_real(32);
  rope["beta_slow"].require_real(1);
  rope["attention_factor"].require_real(1 + 0.1 * std::log(factor));
  if (rope["mscale_all_dim"].real_or(0) != 0) rope["mscale_all_dim"].reject("is not supported");
  rope["truncate"].require_flag(true);
  rope["extrapolation_factor"].require_real(1);
  if (const Json more = rope["attn_factor"]) plan.set("rope.scaling.attn_factor", more.positive());
  plan.set("rope.scaling.type", std::string("yarn"));
  plan.set("rope.scaling.factor", factor);
  plan.set_count("rope.scaling.original_context_length", original);
  // Qwen's model cards have users add the scaling and leave max_position_embeddings as it was.
  return std::max(context, static_cast<int64_t>(std::min(static_cast<double>(factor) * original, 0x1p30)));
}

}  // namespace

int64_t plan_rope(const Json& config, int64_t head_size, Plan& plan, bool may_be_partial) {
  // Transformers 5 gathers rope_theta and rope_scaling into rope_parameters, by kind of layer if there are several.
  const Json gathered = config["rope_parameters"]["full_attention"].otherwise(config["rope_parameters"]);
  const Json rope = config["rope_scaling"].over(gathered).over(config);
  if (!may_be_partial) rope["partial_rotary_factor"].require_real(1);
  const double share = std::min(rope["partial_rotary_factor"].positive_or(1), 1.0F);
  const auto turned = static_cast<int64_t>(share * static_cast<double>(head_size));
  if (turned == 0 || turned % 2 != 0) {
    config.reject(fmt::format("implies that RoPE turns {} values of a head, which it cannot pair up", turned));
  }
  const float base = rope["rope_theta"].positive_or(10000);
  plan.set("rope.freq_base", base);
  plan.set_count("rope.dimension_count", turned);
  plan.ignore_ending(".rotary_emb.inv_freq");

  const int64_t context = config["max_position_embeddings"].count();
  const Json scaling = config["rope_scaling"].otherwise(gathered);
  const Json type = scaling["rope_type"].otherwise(scaling["type"]);
  const std::string kind = type.text_or("default");
  if (kind == "yarn") return plan_yarn(rope, context, plan);
  if (kind == "linear") {
    plan.set("rope.scaling.type", kind);
    plan.set("rope.scaling.factor", rope["factor"].positive());
  } else if (kind == "llama3") {
    plan.add_values("rope_freqs.weight", llama3_divisors(rope, base, turned));
  } else if (kind != "default" && kind != "dynamic") {  // dynamic scaling begins only beyond `context`
    type.reject(fmt::format("is \"{}\"; the supported kinds are linear, yarn and llama3", kind));
  }
  return context;
}

}  // namespace quern::convert
