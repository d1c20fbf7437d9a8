// To import another family, write its function in families/, declare it here and add a row to the table.
#pragma once

#include <string_view>

#include "base/json.h"
#include "convert/plan.h"

namespace quern::convert {

// `config` holds the settings of the language model alone.
void plan_bert(const Json& config, Plan& plan);
void plan_deepseek_v2(const Json& config, Plan& plan);
void plan_deepseek_v3(const Json& config, Plan& plan);
void plan_gemma2(const Json& config, Plan& plan);
void plan_gemma3(const Json& config, Plan& plan);
void plan_gemma4(const Json& config, Plan& plan);
void plan_glm4(const Json& config, Plan& plan);
void plan_glm4_moe(const Json& config, Plan& plan);
void plan_glm4_moe_lite(const Json& config, Plan& plan);
void plan_gpt2(const Json& config, Plan& plan);
void plan_gpt_oss(const Json& config, Plan& plan);
void plan_granite(const Json& config, Plan& plan);
void plan_granite_hybrid(const Json& config, Plan& plan);
void plan_granite_moe(const Json& config, Plan& plan);
void plan_kimi_k3(const Json& config, Plan& plan);
void plan_kimi_linear(const Json& config, Plan& plan);
void plan_laguna(const Json& config, Plan& plan);
void plan_lfm2(const Json& config, Plan& plan);
void plan_lfm2_moe(const Json& config, Plan& plan);
void plan_lfm3(const Json& config, Plan& plan);
void plan_llama(const Json& config, Plan& plan);
void plan_minimax_m2(const Json& config, Plan& plan);
void plan_ministral3(const Json& config, Plan& plan);
void plan_mistral4(const Json& config, Plan& plan);
void plan_mixtral(const Json& config, Plan& plan);
void plan_modern_bert(const Json& config, Plan& plan);
void plan_muse_glimmer(const Json& config, Plan& plan);
void plan_nemotron_h(const Json& config, Plan& plan);
void plan_nomic_bert(const Json& config, Plan& plan);
void plan_olmo2(const Json& config, Plan& plan);
void plan_olmo3(const Json& config, Plan& plan);
void plan_phi3(const Json& config, Plan& plan);
void plan_qwen2(const Json& config, Plan& plan);
void plan_qwen3(const Json& config, Plan& plan);
void plan_qwen35(const Json& config, Plan& plan);
void plan_qwen35_moe(const Json& config, Plan& plan);
void plan_qwen3_moe(const Json& config, Plan& plan);
void plan_qwen3_next(const Json& config, Plan& plan);
void plan_qwen3_vl(const Json& config, Plan& plan);
void plan_qwen3_vl_moe(const Json& config, Plan& plan);
void plan_qwen4_exp(const Json& config, Plan& plan);
void plan_smollm3(const Json& config, Plan& plan);

// Follows the tokenizer's keys.
void add_qwen3_reranker_head(Plan& plan);

struct Family {
  std::string_view model_type;    // in config.json
  std::string_view architecture;  // in GGUF
  void (*plan)(const Json& config, Plan& plan);
};

inline constexpr Family kFamilies[] = {
    {"bert", "bert", plan_bert},
    {"deepseek_v2", "deepseek2", plan_deepseek_v2},
    {"deepseek_v3", "deepseek2", plan_deepseek_v3},
    {"gemma2", "gemma2", plan_gemma2},
    {"gemma3", "gemma3", plan_gemma3},
    {"gemma3_text", "gemma3", plan_gemma3},
    {"gemma4", "gemma4", plan_gemma4},
    {"gemma4_text", "gemma4", plan_gemma4},
    {"glm4", "glm4", plan_glm4},
    {"glm4_moe", "glm4moe", plan_glm4_moe},
    {"glm4_moe_lite", "deepseek2", plan_glm4_moe_lite},
    {"gpt2", "gpt2", plan_gpt2},
    {"gpt_oss", "gpt-oss", plan_gpt_oss},
    {"granite", "granite", plan_granite},
    {"granitemoe", "granitemoe", plan_granite_moe},
    {"granitemoehybrid", "granitehybrid", plan_granite_hybrid},
    {"granitemoeshared", "granitemoe", plan_granite_moe},
    {"kimi_k3", "kimi-k3", plan_kimi_k3},
    {"kimi_linear", "kimi-linear", plan_kimi_linear},
    {"laguna", "laguna", plan_laguna},
    {"lfm2", "lfm2", plan_lfm2},
    {"lfm2_moe", "lfm2moe", plan_lfm2_moe},
    {"lfm3", "lfm3", plan_lfm3},
    {"llama", "llama", plan_llama},
    {"minimax_m2", "minimax-m2", plan_minimax_m2},
    {"ministral3", "mistral3", plan_ministral3},
    {"mistral", "llama", plan_llama},
    {"mistral3", "mistral3", plan_ministral3},
    {"mistral4", "mistral4", plan_mistral4},
    {"mixtral", "llama", plan_mixtral},
    {"modernbert", "modern-bert", plan_modern_bert},
    {"muse_glimmer", "muse-glimmer", plan_muse_glimmer},
    {"muse_glimmer_text", "muse-glimmer", plan_muse_glimmer},
    {"nemotron_h", "nemotron_h", plan_nemotron_h},
    {"nomic_bert", "nomic-bert", plan_nomic_bert},
    {"olmo2", "olmo2", plan_olmo2},
    {"olmo3", "olmo2", plan_olmo3},
    {"phi3", "phi3", plan_phi3},
    {"qwen2", "qwen2", plan_qwen2},
    {"qwen3", "qwen3", plan_qwen3},
    {"qwen3_5", "qwen35", plan_qwen35},
    {"qwen3_5_moe", "qwen35moe", plan_qwen35_moe},
    {"qwen3_5_moe_text", "qwen35moe", plan_qwen35_moe},
    {"qwen3_5_text", "qwen35", plan_qwen35},
    {"qwen3_moe", "qwen3moe", plan_qwen3_moe},
    {"qwen3_next", "qwen3next", plan_qwen3_next},
    {"qwen3_vl", "qwen3vl", plan_qwen3_vl},
    {"qwen3_vl_moe", "qwen3vlmoe", plan_qwen3_vl_moe},
    {"qwen3_vl_moe_text", "qwen3vlmoe", plan_qwen3_vl_moe},
    {"qwen3_vl_text", "qwen3vl", plan_qwen3_vl},
    {"qwen4_exp", "qwen4exp", plan_qwen4_exp},
    {"qwen4_exp_text", "qwen4exp", plan_qwen4_exp},
    {"roberta", "bert", plan_bert},
    {"smollm3", "smollm3", plan_smollm3},
    {"xlm-roberta", "bert", plan_bert},
};

}  // namespace quern::convert
