// Ministral 3 and Devstral 2: Llama, with queries that grow beyond the original context.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_ministral3(const Json& config, Plan& plan) {
  plan_query_growth(config, plan);
  plan.set_count("attention.sliding_window", config["sliding_window"].count_or(0));
  plan_decoder(config.with_defaults(R"({"head_dim": 128, "rms_norm_eps": 1e-5})"), {.adjacent_rope = true}, plan);
}

}  // namespace quern::convert
