// Qwen3.8-Flash-Next: Qwen3.5's sublayers between hyper-connections, with an indexer and n-gram embeddings.
#include <fmt/core.h>

#include <string>
#include <vector>

#include "convert/families.h"
#include "convert/families/qwen35.h"

namespace quern::convert {
namespace {

struct Streams {
  int64_t count;
  int64_t rank;
};

// `name` starts the names in GGUF.
void add_stream_mixer(const Layer& module, const std::string& name, const Streams& streams, Plan& plan) {
  const int64_t all = streams.count * module.width;
  add_norm(module, name + "_norm", "hc_norm", all, plan, kNormOffset);
  add_projection(module, name + "_down", "input_mix_weight_down", all, streams.rank, plan);
  add_projection(module, name + "_up", "input_mix_weight_up", streams.rank, all, plan);
}

void add_hyper_connection(const Layer& module, const std::string& name, const Streams& streams, Plan& plan) {
  add_stream_mixer(module, name, streams, plan);
  add_projection(module, name + "_inject", "block_inject_weight", streams.count * module.width, streams.count, plan);
}

void set_indexer(const Json& config, const std::vector<bool>& attends, Plan& plan) {
  config["indexer_kv_heads"].require_real(1);
  const auto block = static_cast<int32_t>(config["indexer_compress_ratio"].count());
  const int64_t budget = config["indexer_budget"].count();
  if (budget % block != 0) config["indexer_budget"].reject("must be a multiple of indexer_compress_ratio");
  plan.set_count("attention.indexer.head_count", config["indexer_n_heads"].count());
  plan.set_count("attention.indexer.key_length", config["indexer_head_dim"].count());
  plan.set_count("attention.indexer.top_k", budget);
  std::vector<int32_t> blocks(attends.size());
  for (size_t layer = 0; layer < blocks.size(); ++layer) blocks[layer] = attends[layer] ? block : 0;
  plan.set("attention.compress_ratios", std::move(blocks));
}

// One stored matrix makes the queries and then the key.
void add_indexer(const Layer& module, const Json& config, Plan& plan) {
  const int64_t size = config["indexer_head_dim"].count();
  const int64_t queries = config["indexer_n_heads"].count() * size;
  const std::string source = module.from + "index_qk_proj.weight";
  plan.add_rows(module.to + "indexer.q_proj.weight", source, module.width, queries + size, queries, {});
  plan.add_rows(module.to + "indexer.k_proj.weight", source, module.width, queries + size, size,
                [queries](int64_t row) { return queries + row; });
  add_norm(module, "indexer.q_norm", "q_layernorm", size, plan, kNormOffset);
  add_norm(module, "indexer.k_norm", "k_layernorm", size, plan, kNormOffset);
}

// Published checkpoints cut the table into shards.
void add_ngram_table(const std::string& source, int64_t columns, Plan& plan) {
  std::vector<std::string> shards;
  for (std::string next; plan.has(next = fmt::format("{}.shard_{}.weight", source, shards.size()));)
    shards.push_back(next);
  if (shards.empty()) shards.push_back(source + ".weight");
  plan.add_table("per_layer_token_embd.weight", shards, columns);
}

// The hash's constants are stored as tensors, and become keys. Returns the width of all heads together.
int64_t add_ngrams(const Layer& module, const Json& config, Plan& plan) {
  const int64_t longest = config["ngram_size"].count();
  if (longest < 2) config["ngram_size"].reject("must be at least 2");
  const int64_t heads = (longest - 1) * config["heads_per_ngram"].count();
  const Json width = config["ple_embed_dim"].otherwise(config["hidden_size"]);
  if (width.count() % heads != 0) width.reject(fmt::format("must be a multiple of the {} n-gram heads", heads));
  const Json eos = config["eos_token_id"];
  const int64_t boundary = (eos.is_array() && !eos.items().empty() ? eos.items().front() : eos).integer();
  if (boundary < 0 || boundary >= plan.vocabulary()) eos.reject("must be one of the model's tokens");

  plan.set_count("ple.ngram_size", longest);
  plan.set_count("ple.heads_per_ngram", config["heads_per_ngram"].count());
  plan.set_count("ple.eos_token_id", boundary);
  plan.set_count("embedding_length_per_layer_input", width.count() / heads);
  const auto set_list = [&](std::string_view key, const char* source, int64_t size) {
    const std::vector<int64_t> numbers = plan.read_integers(module.from + source, size);
    plan.set(key, std::vector<uint64_t>(numbers.begin(), numbers.end()));
  };
  set_list("ple.layer_multipliers", "layer_multipliers", longest);
  set_list("ple.head_offsets", "ngram_heads_offsets", heads);
  set_list("ple.head_vocab_sizes", "ngram_heads_vocab_sizes", heads);
  add_ngram_table(module.from + "ngram_embedding", width.count() / heads, plan);
  return width.count();
}

void plan_ngram_layer(const Json& config, const std::vector<Layer>& layers, const Streams& streams, Plan& plan) {
  // The first two only made the stored tensors what they are, and the others have no effect without a layer.
  pass_over(config,
            {"seed", "split_ngram_parts", "ngram_size", "heads_per_ngram", "ple_embed_dim", "ple_conv_kernel_size"});
  const std::vector<Json> numbers = config["ple_layer_ids"].items();
  if (numbers.empty()) return;
  if (numbers.size() > 1 || numbers[0].count() > std::ssize(layers))
    config["ple_layer_ids"].reject("may list only one of the layers, counted from 1");
  const Layer module = layers[numbers[0].count() - 1].within("ple.");
  const int64_t taps = config["ple_conv_kernel_size"].count();
  plan.set("ple.layers", std::vector{static_cast<int32_t>(module.index)});
  plan.set_count("ple.conv_kernel", taps);

  const int64_t inputs = add_ngrams(module.within("ple_embedding."), config, plan);
  const int64_t all = streams.count * module.width;
  add_projection(module, "ple_key", "key_proj", inputs, all, plan);
  add_projection(module, "ple_value", "value_proj", inputs, module.width, plan);
  for (const std::string name : {"norm_key", "norm_query", "norm_conv"})
    add_norm(module, "ple_" + name, name, all, plan, kNormOffset);
  add_projection(module, "ple_conv1d", "conv1d", taps, all, plan, {.keep_f32 = true});
}

}  // namespace

void plan_qwen4_exp(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(
      R"({"hc_count": 4, "hc_lowrank": 320, "ngram_size": 3, "heads_per_ngram": 8, "ple_conv_kernel_size": 4})");
  config["norm_topk_prob"].require_flag(true);
  // GGUF has no key for it, and without the setting it would be SiLU.
  if (const Json gate = config["output_gate_type"]; gate.text_or("") != "sigmoid") gate.reject(R"(must be "sigmoid")");
  const Streams streams = {config["hc_count"].count(), config["hc_lowrank"].count()};
  plan.set_count("hyper_connection.count", streams.count);
  plan.set_count("hyper_connection.low_rank", streams.rank);
  const AddToLayer add_experts = plan_qwen_experts(config, plan);
  const QwenMixers mixers = plan_qwen_mixers(config, /*is_next=*/false, plan, "indexed_attention");
  set_indexer(config, mixers.attends, plan);

  const std::vector<Layer> layers = plan_stack(config, plan);
  plan_ngram_layer(config, layers, streams, plan);
  for (const Layer& layer : layers) {
    add_hyper_connection(layer.within("attn_hyper_connection."), "hc_attn", streams, plan);
    mixers.add(layer);
    if (mixers.attends[layer.index]) add_indexer(layer.within("self_attn.indexer."), config, plan);
    add_hyper_connection(layer.within("mlp_hyper_connection."), "hc_ffn", streams, plan);
    add_experts(layer);
  }
  add_stream_mixer({0, layers[0].width, "", plan.model() + "hyper_connection_mixer."}, "output_hc", streams, plan);
  plan.ignore_starting("mtp.");
}

}  // namespace quern::convert
