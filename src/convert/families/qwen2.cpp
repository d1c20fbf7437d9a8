// Qwen2 and Qwen2.5.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_qwen2(const Json& config, Plan& plan) {
  plan_decoder(config, {.qkv_bias = true, .window = qwen_window(config)}, plan);
}

}  // namespace quern::convert
