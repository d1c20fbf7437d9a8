#include "convert/experts.h"

#include "base/error.h"

namespace quern::convert {
namespace {

// Each expert is a module of its own.
void add_separate_experts(const std::string& name, const std::string& from, const char* matrix, int64_t count,
                          int64_t inputs, int64_t outputs, Plan& plan) {
  std::vector<std::string> packed;
  std::vector<Slice> slices;
  const bool is_packed = plan.has(fmt::format("{}0.{}.weight_packed", from, matrix));
  for (int64_t expert = 0; expert < count; ++expert) {
    const std::string source = fmt::format("{}{}.{}", from, expert, matrix);
    if (is_packed) {
      packed.push_back(source);
    } else {
      slices.push_back(
          {.stored = &plan.take(source + ".weight", {outputs, inputs}), .columns = inputs, .rows = outputs});
    }
  }
  if (is_packed) return plan.add_mxfp4_stack(name, packed, inputs, outputs);
  plan.add_stack(name, std::move(slices));
}

}  // namespace

void set_experts(const Experts& experts, const Json& used, Plan& plan) {
  if (used.count() > experts.count) used.reject(fmt::format("is more than the {} experts", experts.count));
  plan.set_count("expert_count", experts.count);
  plan.set_count("expert_used_count", used.count());
  plan.set_count("expert_feed_forward_length", experts.size);
}

void set_expert_groups(const Experts& experts, const Json& config, Plan& plan) {
  const int64_t groups = config["n_group"].count_or(1);
  const int64_t chosen = config["topk_group"].count_or(groups);
  if (experts.count % groups != 0) config["n_group"].reject(fmt::format("must divide the {} experts", experts.count));
  if (chosen > groups) config["topk_group"].reject(fmt::format("is more than the {} groups", groups));
  // llama.cpp refuses a choice of all groups.
  plan.set_count("expert_group_count", chosen == groups ? 1 : groups);
  plan.set_count("expert_group_used_count", chosen == groups ? 1 : chosen);
}

void add_joined_experts(const std::string& name, const JoinedExperts& joined, int part, const Shape& shape,
                        Plan& plan) {
  const int64_t inputs = shape[0];
  const int64_t outputs = shape[1];
  const int64_t all_outputs = joined.parts * outputs;
  const StoredTensor& stored =
      plan.take(joined.source, joined.transposed ? Plan::StoredShape{shape[2], inputs, all_outputs}
                                                 : Plan::StoredShape{shape[2], all_outputs, inputs});
  const int64_t first_row = joined.interleaved ? part : part * outputs;
  const int64_t row_step = joined.transposed ? 1 : inputs;
  std::vector<Slice> slices;
  slices.reserve(shape[2]);
  for (int64_t expert = 0; expert < shape[2]; ++expert) {
    slices.push_back({.stored = &stored,
                      .columns = inputs,
                      .rows = outputs,
                      .first = expert * all_outputs * inputs + first_row * row_step,
                      .row_step = joined.interleaved ? joined.parts * row_step : row_step,
                      .column_step = joined.transposed ? all_outputs : 1});
  }
  plan.add_stack(name, std::move(slices));
}

void add_experts(const Layer& layer, const Experts& experts, int64_t width, Plan& plan) {
  const int64_t count = experts.count;
  const int64_t size = experts.size;
  // A small error in a router's score picks another expert.
  add_projection(layer, "ffn_gate_inp", experts.router, layer.width, count, plan, {.keep_f32 = true});
  const std::string block = layer.from + experts.source;
  const std::string from = block + "experts.";
  const std::string gate = layer.to + "ffn_gate_exps.weight";
  const std::string up = layer.to + "ffn_up_exps.weight";
  const std::string down = layer.to + "ffn_down_exps.weight";
  const bool is_granite = plan.has(block + "input_linear.weight");
  if (is_granite || plan.has(from + "gate_up_proj")) {
    JoinedExperts first = {is_granite ? block + "input_linear.weight" : from + "gate_up_proj", 2};
    // Qwen3-VL's are the other way round, which only their shape tells.
    first.transposed = width != 2 * size ? plan.has(first.source, {count, width, 2 * size})
                                         : plan.has(from + "down_proj", {count, size, width});
    add_joined_experts(gate, first, 0, {width, size, count, 1}, plan);
    add_joined_experts(up, first, 1, {width, size, count, 1}, plan);
    add_joined_experts(down, {is_granite ? block + "output_linear.weight" : from + "down_proj", 1, first.transposed}, 0,
                       {size, width, count, 1}, plan);
  } else {
    if (experts.names.gate != nullptr) add_separate_experts(gate, from, experts.names.gate, count, width, size, plan);
    add_separate_experts(up, from, experts.names.up, count, width, size, plan);
    add_separate_experts(down, from, experts.names.down, count, size, width, plan);
  }
  if (!experts.choice_bias.empty())
    plan.add_vector(layer.to + "exp_probs_b.bias", layer.from + experts.choice_bias, count);
}

}  // namespace quern::convert
