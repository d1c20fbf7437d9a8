#include "hub/import/decoder.h"
#include "hub/import/families.h"

namespace quern::hub {

void plan_qwen3(const Json& config, Plan& plan) {
  if (config["attention_bias"].flag_or(false)) config["attention_bias"].reject("is supported only as false");
  plan_decoder(config, {.qk_norm = true, .default_head_size = 128, .window = qwen_window(config)}, plan);
}

}  // namespace quern::hub
