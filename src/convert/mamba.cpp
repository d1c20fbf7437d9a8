#include "convert/mamba.h"

#include "base/error.h"

namespace quern::convert {

void set_mamba(const Mamba& mamba, const Json& config, Plan& plan) {
  if (mamba.heads % mamba.groups != 0) {
    config.reject(fmt::format("has {} Mamba heads, which do not make {} equal groups", mamba.heads, mamba.groups));
  }
  const Json limit = config["mamba_dt_limit"].otherwise(config["time_step_limit"]);
  const std::vector<Json> ends = limit.items();
  // Transformers 5 writes infinity as an object.
  const auto is_infinite = [](const Json& end) {
    return end.is_object() ? end["__float__"].text() == "Infinity" : end.real() > 1e38;
  };
  if (limit && (ends.size() != 2 || ends[0].real() != 0 || !is_infinite(ends[1])))
    limit.reject("is supported only as no limit");
  // For the first weights, and for how Transformers divides the work.
  pass_over(config,
            {"time_step_min", "time_step_max", "time_step_floor", "time_step_rank", "chunk_size", "mamba_chunk_size"});
  plan.set_count("ssm.conv_kernel", mamba.taps);
  plan.set_count("ssm.inner_size", mamba.heads * mamba.head_size);
  plan.set_count("ssm.state_size", mamba.state);
  plan.set_count("ssm.time_step_rank", mamba.heads);
  plan.set_count("ssm.group_count", mamba.groups);
}

void add_mamba(const Layer& layer, const Mamba& mamba, Plan& plan) {
  const int64_t inner = mamba.heads * mamba.head_size;
  const int64_t channels = inner + 2 * mamba.groups * mamba.state;
  add_projection(layer, "ssm_in", "in_proj", layer.width, inner + channels + mamba.heads, plan);
  add_projection(layer, "ssm_conv1d", "conv1d", mamba.taps, channels, plan, {.keep_f32 = true});
  // llama.cpp needs a bias even where the model has none.
  plan.add_values(layer.to + "ssm_conv1d.bias", mamba.convolution_bias
                                                    ? plan.read_vector(layer.from + "conv1d.bias", channels)
                                                    : std::vector<float>(channels));
  plan.add_vector(layer.to + "ssm_dt.bias", layer.from + "dt_bias", mamba.heads);
  plan.add_values(layer.to + "ssm_a", decay_rates(plan.read_vector(layer.from + "A_log", mamba.heads)));
  plan.reshape_last({1, mamba.heads, 1, 1});
  plan.add_vector(layer.to + "ssm_d", layer.from + "D", mamba.heads);
  plan.reshape_last({1, mamba.heads, 1, 1});
  add_norm(layer, "ssm_norm", "norm", inner, plan);
  plan.reshape_last({inner / mamba.groups, mamba.groups, 1, 1});
  add_projection(layer, "ssm_out", "out_proj", inner, layer.width, plan);
}

}  // namespace quern::convert
