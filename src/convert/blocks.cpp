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

}  // namespace

std::vector<Layer> plan_stack(const Json& config, Plan& plan, const std::string& embeddings) {
  const int64_t depth = read_depth(config);
  const int64_t width = config["hidden_size"].count();
  plan.set_count("block_count", depth);
  plan.set_count("embedding_length", width);
  plan.set("attention.layer_norm_rms_epsilon", config["rms_norm_eps"].otherwise(config["norm_eps"]).positive_or(1e-6F));
  plan.add_embeddings(plan.model() + embeddings + ".weight", width, config["vocab_size"].count(),
                      config["tie_embedding"].otherwise(config["tie_word_embeddings"]).flag_or(false));
  std::vector<Layer> layers;
  layers.reserve(depth);
  for (int64_t index = 0; index < depth; ++index) {
    layers.push_back({index, width, fmt::format("blk.{}.", index), fmt::format("{}layers.{}.", plan.model(), index)});
  }
  return layers;
}

Layer plan_mtp_layer(const Layer& last, std::string from, Plan& plan) {
  const int64_t index = last.index + 1;
  plan.set_count("block_count", index + 1);
  plan.set_count("nextn_predict_layers", 1);
  return {index, last.width, fmt::format("blk.{}.", index), std::move(from)};
}

void pass_over(const Json& config, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) static_cast<void>(config[name]);  // which notes that it was read
}

std::vector<bool> full_attention_layers(const Json& config, std::string_view other, int64_t period,
                                        std::string_view full_alias) {
  const int64_t depth = read_depth(config);
  const std::vector<Json> types = config["layer_types"].items();
  if (config["layer_types"] && std::ssize(types) != depth)
    config["layer_types"].reject("must have an entry for each layer");
  std::vector<bool> full(depth);
  for (int64_t layer = 0; layer < depth; ++layer) {
    full[layer] = types.empty() ? (layer + 1) % period == 0
                                : types[layer].text() == "full_attention" || types[layer].text() == full_alias;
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

void set_windows(const std::vector<bool>& windowed, const Json& config, Plan& plan) {
  const bool any = std::find(windowed.begin(), windowed.end(), true) != windowed.end();
  plan.set_count("attention.sliding_window", any ? config["sliding_window"].count() : 0);
  plan.set("attention.sliding_window_pattern", windowed);
}

void set_windows(const Json& config, int64_t period, Plan& plan) {
  std::vector<bool> windowed = full_attention_layers(config, "sliding_attention", period);
  windowed.flip();
  set_windows(windowed, config, plan);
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
  if (ffn.names.gate != nullptr)
    plan.add_linear(layer.to + "ffn_gate" + kind, from + ffn.names.gate, layer.width, ffn.size, ffn.bias);
  plan.add_linear(layer.to + "ffn_up" + kind, from + ffn.names.up, layer.width, ffn.size, ffn.bias);
  plan.add_linear(layer.to + "ffn_down" + kind, from + ffn.names.down, ffn.size, layer.width, ffn.bias);
}

void add_short_convolution(const Layer& layer, int64_t taps, Plan& plan) {
  add_projection(layer, "shortconv.in_proj", "conv.in_proj", layer.width, 3 * layer.width, plan);
  add_projection(layer, "shortconv.conv", "conv.conv", taps, layer.width, plan, {.keep_f32 = true});
  add_projection(layer, "shortconv.out_proj", "conv.out_proj", layer.width, layer.width, plan);
}

std::vector<float> decay_rates(std::vector<float> logarithms) {
  for (float& value : logarithms) value = -std::exp(value);
  return logarithms;
}

}  // namespace quern::convert
