#include "models/blocks/ngram_embedding.h"

#include <utility>
#include <vector>

#include "base/error.h"
#include "models/blocks/convolution.h"
#include "models/blocks/hyper_connections.h"

namespace quern::models {
namespace {

constexpr Range kNgramTokens = {2, 16};
constexpr Range kHeadsOfOneLength = {1, 256};

std::vector<int64_t> read_list(const Keys& keys, std::string_view key, int count) {
  std::vector<int64_t> numbers = keys.integers(key);
  if (std::ssize(numbers) != count) keys.reject(key, fmt::format("it must list {} numbers", count));
  return numbers;
}

EmbedNgrams read_ngrams(const Builder& model) {
  const Keys& keys = model.keys();
  const int longest = keys.size("ple.ngram_size", kNgramTokens);
  const int each = keys.size("ple.heads_per_ngram", kHeadsOfOneLength);
  const int heads = (longest - 1) * each;
  const int width = keys.size("embedding_length_per_layer_input", kHeadWidth);
  const std::vector<int64_t> multipliers = read_list(keys, "ple.layer_multipliers", longest);
  EmbedNgrams op = {.table = model.table("per_layer_token_embd", width),
                    .scale = model.scalar("per_layer_token_embd.scale"),
                    .multipliers = {multipliers.begin(), multipliers.end()},
                    .boundary = keys.size("ple.eos_token_id", {0, model.vocabulary() - 1}),
                    .out = model.value(heads * width)};
  const std::vector<int64_t> firsts = read_list(keys, "ple.head_offsets", heads);
  const std::vector<int64_t> sizes = read_list(keys, "ple.head_vocab_sizes", heads);
  for (int head = 0; head < heads; ++head) {
    if (sizes[head] < 1) keys.reject("ple.head_vocab_sizes", "each must be at least 1");
    if (firsts[head] < 0 || firsts[head] > op.table.rows() - sizes[head]) {
      keys.reject("ple.head_offsets", fmt::format("the {} rows of head {} must lie within the {} of tensor {}",
                                                  sizes[head], head, op.table.rows(), op.table.name));
    }
    op.heads.push_back({2 + head / each, firsts[head], sizes[head]});
  }
  return op;
}

}  // namespace

bool has_ngram_embedding(const Builder& layer) {
  constexpr std::string_view kKey = "ple.layers";
  const std::vector<int64_t> layers = layer.keys().integers(kKey);
  // The keys have room for one set of hash constants.
  if (layers.size() > 1 || (!layers.empty() && (layers[0] < 0 || layers[0] >= layer.layers())))
    layer.keys().reject(kKey, "it may list only one of the model's layers");
  return !layers.empty() && layers[0] == layer.index();
}

void add_ngram_embedding(const Builder& layer, Value streams) {
  const EmbedNgrams ngrams = read_ngrams(layer.model());
  layer.add(ngrams);
  Linear inputs = {ngrams.out};
  const Value keys = layer.project(inputs, "ple_key", streams.width);
  const Value value = layer.project(inputs, "ple_value", layer.width());
  layer.add(std::move(inputs));

  const Similarity gates = {normed_streams(layer, keys, "ple_norm_key"),
                            normed_streams(layer, streams, "ple_norm_query"),
                            layer.value(streams.width / layer.width())};
  layer.add(gates);
  const Value gated = layer.value(streams.width);
  layer.add(MixStreams{.in = value, .out = gated});
  layer.add(Elementwise{.in = gated, .gate = gates.out, .gate_activation = {Activation::kSigmoid}, .out = gated});

  CausalConv1d convolve = read_convolution(layer, normed_streams(layer, gated, "ple_norm_conv"),
                                           layer.keys().size("ple.conv_kernel", kTaps), {"ple_conv1d.weight"});
  convolve.activation = {Activation::kSilu};
  convolve.dilation = static_cast<int>(ngrams.multipliers.size());
  layer.add(convolve);
  for (const Value term : {gated, convolve.out}) layer.add(Elementwise{.in = term, .plus = streams, .out = streams});
}

}  // namespace quern::models
