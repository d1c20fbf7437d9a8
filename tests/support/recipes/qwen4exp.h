#pragma once

#include "support/maker.h"
#include "support/recipes/qwen35.h"

namespace quern::test::recipes {

inline void stream_mixer(Maker& m, const std::string& name, int more_rows = 0) {
  m.norm(name + "_norm", kStreams * kWidth);
  m.matrix(name + (more_rows > 0 ? "_down_inject" : "_down"), kStreams * kWidth, kHead + more_rows);
  m.matrix(name + "_up", kHead, kStreams * kWidth);
}

inline void ngram_embedding(Maker& m) {
  constexpr int kRow = kWidth / 4;
  m.list("ple.layers", {m.index});
  m.sizes({{"ple.ngram_size", 3}, {"ple.heads_per_ngram", 2}, {"ple.conv_kernel", 4}, {"ple.eos_token_id", 7}});
  m.sizes({{"embedding_length_per_layer_input", kRow}});
  m.model.set("ple.layer_multipliers", std::vector<uint64_t>{23703573157769, 20109073645365, 8052911324071});
  m.model.set("ple.head_vocab_sizes", std::vector<uint64_t>{23, 29, 31, 37});
  m.model.set("ple.head_offsets", std::vector<uint64_t>{0, 23, 52, 83});
  m.matrix("ple_key", kWidth, kStreams * kWidth);
  m.matrix("ple_value", kWidth, kWidth);
  for (const char* name : {"ple_norm_key", "ple_norm_query", "ple_norm_conv"}) m.norm(name, kStreams * kWidth);
  m.numbers("ple_conv1d.weight", {4, kStreams * kWidth}, 0, 0.5F);
  const int layer = std::exchange(m.index, -1);
  m.numbers("per_layer_token_embd.weight", {kRow, 128}, 0, 1, WeightType::kF16);
  m.index = layer;
}

// The plain form has stacked matrices, dense attention and no n-grams.
inline void qwen4exp(Maker& m, bool plain) {
  m.start("qwen4exp", {.layers = plain ? 2 : 3, .last_norm = nullptr});
  m.real("attention.layer_norm_rms_epsilon", 1e-6F);
  qwen35_sizes(m, /*next=*/false);
  m.sizes({{"hyper_connection.count", kStreams}, {"hyper_connection.low_rank", kHead}});
  if (!plain) m.list("attention.compress_ratios", {0, 4, 0});
  m.indexer_sizes(24);
  stream_mixer(m, "output_hc");
  while (m.next_layer({})) {
    for (const std::string name : {"hc_attn", "hc_ffn"}) {
      stream_mixer(m, name, plain ? kStreams : 0);
      if (!plain) m.matrix(name + "_inject", kStreams * kWidth, kStreams);
    }
    qwen35_sublayers(m, /*next=*/false, /*experts=*/true);
    if (m.index == 2) ngram_embedding(m);
    if (m.index != 1) continue;
    m.matrix("indexer.q_proj", kWidth, kIndexerHeads * kIndexerHead);
    m.matrix("indexer.k_proj", kWidth, kIndexerHead);
    for (const char* name : {"indexer.q_norm", "indexer.k_norm"}) m.norm(name, kIndexerHead);
  }
}

inline const Recipe kQwen4exp("qwen4exp", [](Maker& m) { qwen4exp(m, false); }, Recipe::kThorough);

inline const Recipe kQwen4expPlain("qwen4exp_plain", [](Maker& m) { qwen4exp(m, true); });

}  // namespace quern::test::recipes
