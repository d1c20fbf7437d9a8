// The sublayers that Qwen's hybrid models share.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "convert/blocks.h"

namespace quern::convert {

// The checkpoint's norms multiply by one plus their weights; GGUF's by the weights.
inline constexpr float kNormOffset = 1;

using AddToLayer = std::function<void(const Layer& layer)>;

struct QwenMixers {
  std::vector<bool> attends;  // the other layers are delta nets
  AddToLayer add;
};

// Each sets the keys, and returns what adds a layer's tensors to `plan`. `attention_type` may stand in layer_types.
QwenMixers plan_qwen_mixers(const Json& given, bool is_next, Plan& plan,
                            std::string_view attention_type = "full_attention");
AddToLayer plan_qwen_experts(const Json& config, Plan& plan);

}  // namespace quern::convert
