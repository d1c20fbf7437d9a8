#include "convert/blocks.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace quern::convert {
namespace {

constexpr int64_t kMaxLayers = 4096;

int64_t read_depth(const Json& config) {
  const Json depth = config["num_hidden_layers"];
  if (depth.count() > kMaxLayers) depth.reject(fmt::format("must be at most {}", kMaxLayers));
  return depth.count();
}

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

// One tensor holds all experts, and each expert `parts` matrices, one after another.
void add_joined_experts(const std::string& name, const std::string& source, int part, int parts, int64_t count,
                        int64_t inputs, int64_t outputs, Plan& plan) {
  const StoredTensor& stored = plan.take(source, {count, parts * outputs, inputs});
  std::vector<Slice> slices;
  slices.reserve(count);
  for (int64_t expert = 0; expert < count; ++expert) {
    slices.push_back(
        {.stored = &stored, .columns = inputs, .rows = outputs, .first = (expert * parts + part) * outputs * inputs});
  }
  plan.add_stack(name, std::move(slices));
}

}  // namespace

std::vector<Layer> plan_stack(const Json& config, Plan& plan) {
  const int64_t depth = read_depth(config);
  const int64_t width = config["hidden_size"].count();
  plan.set_count("block_count", depth);
  plan.set_count("embedding_length", width);
  plan.set("attention.layer_norm_rms_epsilon", config["rms_norm_eps"].otherwise(config["norm_eps"]).positive_or(1e-6F));
  plan.add_embeddings(plan.model() + "embed_tokens.weight", width, config["vocab_size"].count(),
                      config["tie_embedding"].otherwise(config["tie_word_embeddings"]).flag_or(false));
  std::vector<Layer> layers;
  layers.reserve(depth);
  for (int64_t index = 0; index < depth; ++index) {
    layers.push_back({index, width, fmt::format("blk.{}.", index), fmt::format("{}layers.{}.", plan.model(), index)});
  }
  return layers;
}

std::vector<bool> full_attention_layers(const Json& config, std::string_view other, int64_t period) {
  const int64_t depth = read_depth(config);
  const std::vector<Json> types = config["layer_types"].items();
  if (config["layer_types"] && std::ssize(types) != depth)
    config["layer_types"].reject("must have an entry for each layer");
  std::vector<bool> full(depth);
  for (int64_t layer = 0; layer < depth; ++layer) {
    full[layer] = types.empty() ? (layer + 1) % period == 0 : types[layer].text() == "full_attention";
    if (!types.empty() && !full[layer] && types[layer].text() != other) {
      types[layer].reject(fmt::format(R"(must be "full_attention" or "{}")", other));
    }
  }
  return full;
}

int64_t period_of(const std::vector<bool>& full) {
  const int64_t period = std::find(full.begin(), full.end(), true) - full.begin() + 1;
  for (int64_t layer = 0; layer < std::ssize(full); ++layer) {
    if (full[layer] != ((layer + 1) % period == 0)) return 0;
  }
  return period;
}

Heads read_heads(const Json& config) {
  const int64_t queries = config["num_attention_heads"].count();
  const int64_t keys = config["num_key_value_heads"].count_or(queries);
  if (queries % keys != 0) config["num_key_value_heads"].reject("must divide num_attention_heads");
  return {queries, keys, config["head_dim"].count_or(config["hidden_size"].count() / queries)};
}

void set_heads(const Heads& heads, Plan& plan) {
  plan.set_count("attention.head_count", heads.queries);
  plan.set_count("attention.head_count_kv", heads.keys);
  plan.set_count("attention.key_length", heads.size);
  plan.set_count("attention.value_length", heads.size);
}

void set_key_heads(const std::vector<bool>& attending, int64_t keys, Plan& plan) {
  std::vector<int32_t> counts;
  counts.reserve(attending.size());
  for (const bool attends : attending) counts.push_back(attends ? keys : 0);
  plan.set("attention.head_count_kv", std::move(counts));
}

void add_norm(const Layer& layer, const std::string& name, const std::string& source, int64_t size, Plan& plan,
              float plus) {
  plan.add_vector(layer.to + name + ".weight", layer.from + source + ".weight", size, {.plus = plus});
}

void add_projection(const Layer& layer, const std::string& name, const std::string& source, int64_t inputs,
                    int64_t outputs, Plan& plan, const Transform& transform) {
  plan.add_linear(layer.to + name, layer.from + source, inputs, outputs, /*bias=*/false, transform);
}

void add_ffn(const Layer& layer, const Ffn& ffn, Plan& plan) {
  const std::string from = layer.from + ffn.source;
  const char* kind = ffn.shared_expert ? "_shexp" : "";
  plan.add_linear(layer.to + "ffn_gate" + kind, from + ffn.names.gate, layer.width, ffn.size, ffn.bias);
  plan.add_linear(layer.to + "ffn_up" + kind, from + ffn.names.up, layer.width, ffn.size, ffn.bias);
  plan.add_linear(layer.to + "ffn_down" + kind, from + ffn.names.down, ffn.size, layer.width, ffn.bias);
}

void set_experts(const Experts& experts, const Json& used, Plan& plan) {
  if (used.count() > experts.count) used.reject(fmt::format("is more than the {} experts", experts.count));
  plan.set_count("expert_count", experts.count);
  plan.set_count("expert_used_count", used.count());
  plan.set_count("expert_feed_forward_length", experts.size);
}

void add_experts(const Layer& layer, const Experts& experts, int64_t width, Plan& plan) {
  const int64_t count = experts.count;
  const int64_t size = experts.size;
  // A small error in a router's score picks another expert.
  add_projection(layer, "ffn_gate_inp", experts.router, layer.width, count, plan, {.keep_f32 = true});
  const std::string from = layer.from + experts.source + "experts.";
  const std::string gate = layer.to + "ffn_gate_exps.weight";
  const std::string up = layer.to + "ffn_up_exps.weight";
  const std::string down = layer.to + "ffn_down_exps.weight";
  if (plan.has(from + "gate_up_proj")) {
    add_joined_experts(gate, from + "gate_up_proj", 0, 2, count, width, size, plan);
    add_joined_experts(up, from + "gate_up_proj", 1, 2, count, width, size, plan);
    add_joined_experts(down, from + "down_proj", 0, 1, count, size, width, plan);
  } else {
    add_separate_experts(gate, from, experts.names.gate, count, width, size, plan);
    add_separate_experts(up, from, experts.names.up, count, width, size, plan);
    add_separate_experts(down, from, experts.names.down, count, size, width, plan);
  }
}

std::vector<float> decay_rates(std::vector<float> logarithms) {
  for (float& value : logarithms) value = -std::exp(value);
  return logarithms;
}

}  // namespace quern::convert
