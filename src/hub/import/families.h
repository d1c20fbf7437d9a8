// To import another family, write its function in families/, declare it here and add a row to the table.
#pragma once

#include <string_view>

#include "hub/import/plan.h"
#include "hub/json.h"

namespace quern::hub {

void plan_gpt2(const Json& config, Plan& plan);
void plan_llama(const Json& config, Plan& plan);
void plan_qwen2(const Json& config, Plan& plan);
void plan_qwen3(const Json& config, Plan& plan);

struct Family {
  std::string_view model_type;    // in config.json
  std::string_view architecture;  // in GGUF
  void (*plan)(const Json& config, Plan& plan);
};

inline constexpr Family kFamilies[] = {
    {"gpt2", "gpt2", plan_gpt2},       //
    {"llama", "llama", plan_llama},    //
    {"mistral", "llama", plan_llama},  //
    {"qwen2", "qwen2", plan_qwen2},    //
    {"qwen3", "qwen3", plan_qwen3},
};

}  // namespace quern::hub
