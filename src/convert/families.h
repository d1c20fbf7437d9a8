// To import another family, write its function in families/, declare it here and add a row to the table.
#pragma once

#include <string_view>

#include "base/json.h"
#include "convert/plan.h"

namespace quern::convert {

// `config` holds the settings of the language model alone.
void plan_gemma3(const Json& config, Plan& plan);
void plan_gemma4(const Json& config, Plan& plan);
void plan_gpt2(const Json& config, Plan& plan);
void plan_kimi_k3(const Json& config, Plan& plan);
void plan_kimi_linear(const Json& config, Plan& plan);
void plan_lfm2(const Json& config, Plan& plan);
void plan_lfm2_moe(const Json& config, Plan& plan);
void plan_llama(const Json& config, Plan& plan);
void plan_mixtral(const Json& config, Plan& plan);
void plan_qwen2(const Json& config, Plan& plan);
void plan_qwen3(const Json& config, Plan& plan);
void plan_qwen3_moe(const Json& config, Plan& plan);
void plan_qwen35(const Json& config, Plan& plan);
void plan_qwen35_moe(const Json& config, Plan& plan);

struct Family {
  std::string_view model_type;    // in config.json
  std::string_view architecture;  // in GGUF
  void (*plan)(const Json& config, Plan& plan);
};

inline constexpr Family kFamilies[] = {
    {"gemma3", "gemma3", plan_gemma3},
    {"gemma3_text", "gemma3", plan_gemma3},
    {"gemma4", "gemma4", plan_gemma4},
    {"gemma4_text", "gemma4", plan_gemma4},
    {"gpt2", "gpt2", plan_gpt2},
    {"kimi_k3", "kimi-k3", plan_kimi_k3},
    {"kimi_linear", "kimi-linear", plan_kimi_linear},
    {"lfm2", "lfm2", plan_lfm2},
    {"lfm2_moe", "lfm2moe", plan_lfm2_moe},
    {"llama", "llama", plan_llama},
    {"mistral", "llama", plan_llama},
    {"mixtral", "llama", plan_mixtral},
    {"qwen2", "qwen2", plan_qwen2},
    {"qwen3", "qwen3", plan_qwen3},
    {"qwen3_moe", "qwen3moe", plan_qwen3_moe},
    {"qwen3_5", "qwen35", plan_qwen35},
    {"qwen3_5_text", "qwen35", plan_qwen35},
    {"qwen3_5_moe", "qwen35moe", plan_qwen35_moe},
    {"qwen3_5_moe_text", "qwen35moe", plan_qwen35_moe},
};

}  // namespace quern::convert
