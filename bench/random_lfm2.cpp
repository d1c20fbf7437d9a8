// Writes a model with the shape of LFM2.5-1.2B or LFM2-8B-A1B and random weights, for timing where nothing can be
// downloaded. It has no tokenizer, so only the benchmarks can run it.
//
//   random_lfm2 dense|experts Q4_0|F16 OUTPUT
#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <set>

#include "base/error.h"
#include "formats/encode.h"
#include "gguf/writer.h"

namespace quern {
namespace {

constexpr int kWidth = 2048;
constexpr int kVocabulary = 65536;
constexpr int kHead = 64;
constexpr int kKvHeads = 8;
constexpr int kExperts = 32;
constexpr int kExpertHidden = 1792;
constexpr int kDenseLayers = 2;

class Tensors {
 public:
  // Blocks repeat after a prime number of them, so no two neighbouring rows are alike.
  void add(const std::string& name, WeightType type, Shape shape, float mean, float spread) {
    const auto produce = [=, seed = all.size()](const gguf::ByteSink& sink) {
      std::mt19937 random(seed);
      std::vector<float> pool(std::max(type_info(type).block_weights, 32) * 1009);
      for (float& weight : pool) weight = std::normal_distribution(mean, spread)(random);
      std::vector<uint8_t> bytes(type_info(type).bytes(std::ssize(pool)));
      encode_weights(type, pool, bytes.data());
      for (int64_t left = Tensor{"", type, shape}.bytes(); left > 0; left -= std::ssize(bytes))
        sink(std::span(bytes).first(std::min(left, std::ssize(bytes))));
    };
    all.push_back({name, type, shape, produce});
  }
  void matrix(const std::string& name, WeightType type, int columns, int rows, int count = 1) {
    add(name + ".weight", type, {columns, rows, count, 1}, 0, 1 / std::sqrt(static_cast<float>(columns)));
  }
  void norm(const std::string& name, int width) { add(name + ".weight", WeightType::kF32, {width, 1, 1, 1}, 1, 0.1F); }

  std::vector<gguf::PlannedTensor> all;
};

void write_model(bool experts, WeightType type, const char* path) {
  const std::string family = experts ? "lfm2moe" : "lfm2";
  const int layers = experts ? 24 : 16;
  const int dense_hidden = experts ? 7168 : 8192;
  const std::set<int> attends = experts ? std::set{2, 6, 10, 14, 18, 21} : std::set{2, 5, 8, 10, 12, 14};

  Tensors tensors;
  // As in published Q4_0 files.
  tensors.matrix("token_embd", type == WeightType::kQ4_0 ? WeightType::kQ6_K : type, kWidth, kVocabulary);
  tensors.norm("token_embd_norm", kWidth);
  std::vector<int32_t> kv_heads;
  for (int index = 0; index < layers; ++index) {
    const std::string layer = fmt::format("blk.{}.", index);
    kv_heads.push_back(attends.contains(index) ? kKvHeads : 0);
    for (const char* name : {"attn_norm", "ffn_norm"}) tensors.norm(layer + name, kWidth);
    if (attends.contains(index)) {
      for (const char* name : {"attn_q", "attn_output"}) tensors.matrix(layer + name, type, kWidth, kWidth);
      for (const char* name : {"attn_k", "attn_v"}) tensors.matrix(layer + name, type, kWidth, kKvHeads * kHead);
      for (const char* name : {"attn_q_norm", "attn_k_norm"}) tensors.norm(layer + name, kHead);
    } else {
      tensors.matrix(layer + "shortconv.conv", WeightType::kF32, 3, kWidth);
      tensors.matrix(layer + "shortconv.in_proj", type, kWidth, 3 * kWidth);
      tensors.matrix(layer + "shortconv.out_proj", type, kWidth, kWidth);
    }
    const bool mixes = experts && index >= kDenseLayers;
    const int hidden = mixes ? kExpertHidden : dense_hidden;
    const int count = mixes ? kExperts : 1;
    const auto named = [&](const char* part) { return fmt::format("{}ffn_{}{}", layer, part, mixes ? "_exps" : ""); };
    for (const char* part : {"gate", "up"}) tensors.matrix(named(part), type, kWidth, hidden, count);
    tensors.matrix(named("down"), type, hidden, kWidth, count);
    if (mixes) tensors.matrix(layer + "ffn_gate_inp", WeightType::kF32, kWidth, kExperts);
    if (mixes) tensors.add(layer + "exp_probs_b.bias", WeightType::kF32, {kExperts, 1, 1, 1}, 0, 0.02F);
  }

  gguf::Metadata keys;
  keys.set("general.architecture", family);
  keys.set("tokenizer.ggml.tokens", std::vector<std::string>(kVocabulary, "t"));
  keys.set(family + ".attention.head_count_kv", kv_heads);
  keys.set(family + ".attention.layer_norm_rms_epsilon", 1e-5F);
  keys.set(family + ".rope.freq_base", 1e6F);
  const auto set = [&](const char* key, uint32_t value) { keys.set(family + "." + key, value); };
  set("block_count", layers);
  set("embedding_length", kWidth);
  set("context_length", 32768);
  set("feed_forward_length", dense_hidden);
  set("attention.head_count", kWidth / kHead);
  set("shortconv.l_cache", 3);
  if (experts) {
    set("expert_count", kExperts);
    set("expert_used_count", 4);
    set("expert_feed_forward_length", kExpertHidden);
    set("leading_dense_block_count", kDenseLayers);
    set("expert_gating_func", 2);
  }
  gguf::write(path, keys, tensors.all);
}

}  // namespace
}  // namespace quern

int main(int argc, char** argv) {
  using namespace quern;
  try {
    const std::vector<std::string> words(argv, argv + argc);
    if (argc != 4 || (words[1] != "dense" && words[1] != "experts") || (words[2] != "Q4_0" && words[2] != "F16"))
      fail("usage: random_lfm2 dense|experts Q4_0|F16 OUTPUT");
    write_model(words[1] == "experts", words[2] == "F16" ? WeightType::kF16 : WeightType::kQ4_0, argv[3]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
