// Each option of the ops in a program of its own, and a way to run those on any back end.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "backends/trial_program.h"
#include "base/bits.h"
#include "engine/harness.h"

namespace quern::test::op_features {

inline constexpr int kWidth = 640;
inline constexpr int kLength = 140;  // into a second KV split

// One op, or a StoreKv and its Attention, on slices of a random row.
class OneOp : public TrialProgram {
 public:
  OneOp() : TrialProgram(kWidth) {}

  Value take(int width) { return x.slice(std::exchange(taken_, taken_ + width), width); }
  Value result(int width) { return out = program.add_value(width); }
  template <class SomeOp>
  SomeOp& add(SomeOp op) {
    return std::get<SomeOp>(program.ops.emplace_back(std::move(op)));
  }

  Attention& attention(KvCache cache = {2, 16, 8}, int group = 2, const HeadTransform& steps = {}) {
    program.caches = {cache};
    const Value keys = take(cache.heads * cache.key_width);
    add(StoreKv{0, keys, take(cache.heads * cache.value_width), steps});
    const int heads = cache.heads * group;
    return add(Attention{0, take(heads * cache.key_width), steps, 0.5F, result(heads * cache.value_width)});
  }
  // A cache with an entry for every `stride` positions, and an indexer that chooses `count` blocks of its entries.
  Attention& sparse_attention(KvCache cache, int block, int count, int group = 2) {
    constexpr int kHeads = 7;
    constexpr int kHead = 20;
    Attention op = attention(cache, group);
    program.ops.pop_back();
    program.caches.push_back({1, kHead, 0, false, true, cache.stride * block});
    const Value keys = take(kHead);
    add(StoreKv{1, keys, keys.slice(0, 0), {.rope = rope(0)}});
    op.selection = {program.add_value(count), block};
    add(Indexer{1, take(kHeads * kHead), {.rope = 0}, take(kHeads), op.selection->blocks});
    return add(op);
  }
  void pool(int block, int in_width, int out_width) {
    add(PoolBlocks{block, take(in_width), take(in_width), vector(block * in_width, -2, 2), result(out_width)});
  }
  int rope(int offset) {
    program.ropes = {{Rope::Pairing::kAdjacent, {0.1, 0.02, 0.003}, 1, offset}};
    return 0;
  }
  Rotation rotation(int width, int block) {
    const VectorId signs = vector(width, -1, 1);
    for (float& sign : program.vectors.back().values) sign = std::copysign(1.0F, sign);
    return {block, signs};
  }
  Linear& linear(Activation activation = {}) {
    const Product product = {floats(WeightType::kF32, {96, 20, 1, 1}, 0.5F), 1, {}, activation};
    return add(Linear{take(96), {}, {{.product = product, .out = result(20)}}});
  }
  Experts& experts() {
    const auto matrices = [&](int columns, int rows) {
      return ExpertMatrices{floats(WeightType::kF32, {columns, rows, 12, 1}, 0.4F)};
    };
    Experts op = {take(32), norm(32), take(12), {.scores = Routing::kSigmoid, .chosen = 3}};
    op.gate = op.up = matrices(32, 32);
    op.gate.activation = {Activation::kSilu};
    op.up.first_row = 16;
    op.down = matrices(16, 10);
    op.out = result(10);
    return add(op);
  }
  CausalConv1d& convolution(int width, int taps) {
    out = take(width);
    return add(CausalConv1d{out, {}, taps, vector(taps * width, -1, 1), {Activation::kSilu}, {}, out});
  }
  DeltaRule& delta_rule() {
    return add(DeltaRule{
        20, take(40), take(40), take(80), take(4), take(4), vector(4), vector(4, -0.3F, -0.1F), {}, result(80)});
  }
  void scan(int heads, int width, int groups) {
    add(SelectiveScan{6, take(heads * width), take(6 * groups), take(6 * groups), take(heads), vector(heads),
                      vector(heads, -0.3F, -0.1F), vector(heads), take(heads * width), result(heads * width)});
  }

  Value out;

 private:
  int taken_ = 0;
};

struct Feature {
  std::string name;
  std::function<void(OneOp&)> make;
  WeightType key_type = WeightType::kF16;
  WeightType value_type = WeightType::kF16;
};

inline void PrintTo(const Feature& feature, std::ostream* out) { *out << feature.name; }

inline std::vector<Feature> attention_features() {
  constexpr WeightType kF16 = WeightType::kF16;
  constexpr WeightType kQ4 = WeightType::kQ4_0;
  const auto latent = [](OneOp& m) { m.attention({1, 80, 72, false, true}, 3, {.rope = m.rope(74)}); };
  return {
      {"Attention", [](OneOp& m) { m.attention(); }},
      {"Sinks", [](OneOp& m) { m.attention().sinks = m.vector(4, 0, 5); }},
      {"ScoreCap", [](OneOp& m) { m.attention().score_cap = 0.5F; }},
      {"PositionScale", [](OneOp& m) { m.attention().position_scale = PositionScale{0.5F, 30, 1}; }},
      {"Window", [](OneOp& m) { m.attention().mask.window = 9; }},
      {"FirstPosition", [](OneOp& m) { m.attention().mask.first_position = 2; }},
      {"BeforeItself", [](OneOp& m) { m.attention().mask.reach = Attention::Reach::kBeforeItself; }},
      {"Chunks",
       [](OneOp& m) {
         m.program.window = 50;
         m.attention({2, 16, 8, true}).mask.chunked = true;
       }},
      {"RopeOffset", [](OneOp& m) { m.attention({2, 16, 8}, 1, {.rope = m.rope(9)}); }},
      {"NormAfterRope", [](OneOp& m) { m.attention({2, 16, 8}, 1, {m.norm(16), m.rope(0), true}); }},
      {"NormOfEachHead",
       [](OneOp& m) { m.attention({2, 16, 8}, 1, {Norm{m.vector(32), m.vector(32), 1e-5F, true, true}}); }},
      {"ManyQueryHeads", [](OneOp& m) { m.attention({1, 4, 2}, 50); }},
      {"Latent", latent},
      {"LatentNarrowerThanAVector", [](OneOp& m) { m.attention({2, 10, 6, false, true}, 1); }},
      {"LatentInQ8", [](OneOp& m) { m.attention({1, 40, 20, false, true}); }, WeightType::kQ8_0},
      {"LatentInQ4", [](OneOp& m) { m.attention({1, 48, 40, false, true}); }, kQ4},
      {"KeysInQ4", [](OneOp& m) { m.attention({1, 64, 8}); }, kQ4, kF16},
      {"ValuesInQ4", [](OneOp& m) { m.attention({1, 8, 64}); }, kF16, kQ4},
      {"PaddedHeadsInQ4", [](OneOp& m) { m.attention({2, 24, 40}, 1); }, kQ4, kQ4},
      {"TokenSinks", [](OneOp& m) { m.attention().token_sinks = m.take(4); }},
      {"SmoothPositionScale", [](OneOp& m) { m.attention().position_scale = PositionScale{0.5F, 30, 1, true}; }},
      {"DistanceBias",
       [](OneOp& m) { m.attention().distance_bias = DistanceBias{m.take(4 * 3), m.vector(3 * 50, -1, 1), 50}; }},
      {"ClippedHeads",
       [](OneOp& m) { m.attention({2, 16, 8}, 1, {Norm{m.vector(16), {}, 1e-6F, false, false, 2.4F}}); }},
      {"RopeOfResults", [](OneOp& m) { m.attention().result_rope = m.rope(2); }},
  };
}

inline std::vector<Feature> sparse_features() {
  constexpr WeightType kQ4 = WeightType::kQ4_0;
  const auto two_caches = [](OneOp& m) {
    m.program.window = 9;
    Attention& first = m.attention({1, 32, 32, true, true});
    first.sinks = m.vector(2);
    first.log_totals = m.program.add_value(2);
    Attention second = first;
    m.program.caches.push_back({1, 32, 32, false, true, 3});
    const Value entries = m.take(32);
    m.add(StoreKv{1, entries, entries, {.rope = m.rope(4)}});
    m.program.ropes[0].lag = 2;
    second.cache = 1;
    second.sinks.reset();
    second.token_sinks = std::exchange(second.log_totals, std::nullopt);
    second.continues = true;
    m.add(second);
  };
  return {
      {"ChosenTokens", [](OneOp& m) { m.sparse_attention({1, 80, 72, false, true, 1}, 1, 130, 3); }},
      {"ChosenBlocks", [](OneOp& m) { m.sparse_attention({2, 16, 8, false, false, 1}, 3, 5); }},
      {"ChosenBlocksAndTail",
       [](OneOp& m) { m.sparse_attention({2, 24, 40, false, false, 1}, 4, 9).selection->with_tail = true; },
       WeightType::kQ8_0, kQ4},
      {"ChosenEntries", [](OneOp& m) { m.sparse_attention({1, 48, 40, false, true, 4}, 1, 6); }, kQ4},
      {"EntriesOfSeveralPages", [](OneOp& m) { m.attention({1, 4, 2, false, false, 65}, 50); }},
      {"TwoCaches", two_caches},
      {"MeansOfBlocks", [](OneOp& m) { m.add(PoolBlocks{.block = 5, .in = m.take(40), .out = m.result(40)}); }},
      {"GatedBlocks", [](OneOp& m) { m.pool(128, 70, 70); }},
      {"OverlappingBlocks", [](OneOp& m) { m.pool(4, 70, 35); }},
  };
}

inline std::vector<Feature> features() {
  std::vector<Feature> all = attention_features();
  std::ranges::copy(sparse_features(), std::back_inserter(all));
  all.insert(
      all.end(),
      {
          {"Linear", [](OneOp& m) { m.linear(); }},
          {"RotatedInput",
           [](OneOp& m) {
             Linear& op = m.linear();
             op.projections[0].up = op.projections[0].product;
             op.projections[0].product.rotation = m.rotation(96, 32);
           }},
          {"RotatedAndReorderedInput",
           [](OneOp& m) {
             m.linear().projections[0].product.rotation = Rotation{16, m.rotation(96, 16).signs, 16, 2};
           }},
          {"RotatedTable",
           [](OneOp& m) {
             m.add(Embed{.table = m.floats(WeightType::kF16, {64, OneOp::kTokens, 1, 1}),
                         .scale = 2,
                         .out = m.result(64),
                         .rotation = m.rotation(64, 32)});
           }},
          {"GateOfEachHead",
           [](OneOp& m) {
             m.add(Elementwise{
                 .in = m.take(60), .gate = m.take(3), .gate_activation = {Activation::kSigmoid}, .out = m.result(60)});
           }},
          {"NormOfEachGroup",
           [](OneOp& m) {
             m.add(Elementwise{.in = m.take(60),
                               .norm = Norm{.weight = m.vector(60), .per_run = true},
                               .norm_width = 20,
                               .out = m.result(60)});
           }},
          {"Experts", [](OneOp& m) { m.experts(); }},
          {"ExpertBiases",
           [](OneOp& m) {
             Experts& op = m.experts();
             op.gate.biases = op.up.biases = m.vector(12 * 32, -1, 1);
             op.down.biases = m.vector(12 * 10, -1, 1);
           }},
          {"UngatedExperts",
           [](OneOp& m) {
             Experts& op = m.experts();
             op.gated = false;
             op.gate = {};
           }},
          {"RotatedExperts",
           [](OneOp& m) {
             Experts& op = m.experts();
             op.up.rotation = m.rotation(32, 8);
             op.down.rotation = m.rotation(16, 16);
           }},
          {"GroupsByTheBestTwo",
           [](OneOp& m) { m.experts().routing = {Routing::kSigmoid, m.vector(12, -1, -0.8F), 3, true, 1, 4, 2}; }},
          {"GroupsByTheBest", [](OneOp& m) { m.experts().routing = {.chosen = 3, .groups = 3, .group_best = 1}; }},
          {"ChoiceByLogits",
           [](OneOp& m) {
             m.experts().routing = {.choice_bias = m.vector(12), .chosen = 1, .chooses_by_logits = true};
           }},
          {"WeightedInputs", [](OneOp& m) { m.experts().routing.weights_input = true; }},
          {"RootOfSoftplus", [](OneOp& m) { m.experts().routing.scores = Routing::kRootOfSoftplus; }},
          {"ExpertsFromATable", [](OneOp& m) { m.experts().routing.table = m.vector(3 * OneOp::kTokens, 0, 11.9F); }},
          {"LeastTotalOfScores", [](OneOp& m) { m.experts().routing.least_total = 2; }},
          {"MeanOfStreams", [](OneOp& m) { m.add(MixStreams{.streams = 3, .in = m.take(60), .out = m.result(20)}); }},
          {"Sinkhorn", [](OneOp& m) { m.add(MixStreams{3, m.take(60), m.take(9), 0.01F, 4, false, m.result(60)}); }},
          {"AddToStreams",
           [](OneOp& m) {
             m.add(MixStreams{.in = m.x.slice(0, 600), .out = m.result(1200)});
             m.add(MixStreams{.in = m.take(600), .weights = m.take(2), .add = true, .out = m.out});
           }},
          {"Similarity", [](OneOp& m) { m.add(Similarity{m.take(60), m.take(60), m.result(3)}); }},
          {"BlendOfNormed", [](OneOp& m) { m.add(Blend{{m.take(20), m.take(20)}, m.norm(20), m.result(20), true}); }},
          {"Ngrams",
           [](OneOp& m) {
             m.add(EmbedNgrams{m.floats(WeightType::kQ8_0, {32, 60, 1, 1}),
                               2,
                               {0x9E3779B97F4A7C15, 1000003, 77},
                               {{2, 0, 29}, {3, 29, 31}},
                               5,
                               m.result(64)});
           }},
          {"DilatedConvolution", [](OneOp& m) { m.convolution(70, 4).dilation = 7; }},
          {"TapsOfEachToken", [](OneOp& m) { m.convolution(600, 3).token_weights = m.take(4 * 3); }},
          {"ConvolutionInPlace", [](OneOp& m) { m.convolution(600, 3); }},
          {"LongConvolution", [](OneOp& m) { m.convolution(20, 20).in_gate = m.take(20); }},
          {"ConvolutionBias", [](OneOp& m) { m.convolution(70, 4).bias = m.vector(70); }},
          {"DeltaRule", [](OneOp& m) { m.delta_rule(); }},
          {"GroupedDeltaRule", [](OneOp& m) { m.delta_rule().grouped_heads = true; }},
          {"SelectiveScan", [](OneOp& m) { m.scan(4, 20, 2); }},
          {"WideSelectiveScan", [](OneOp& m) { m.scan(1, 80, 1); }},
      });
  for (int kind = Activation::kGeluErf; kind < Activation::kKinds; ++kind) {
    all.push_back({"Activation" + std::to_string(kind),
                   [kind](OneOp& m) { m.linear({static_cast<Activation::Kind>(kind), 1}); }});
  }
  return all;
}

// Two sequences of up to `length` tokens on a back end.
class Sequences {
 public:
  Sequences(const Program& program, std::unique_ptr<Backend> backend, const Feature& feature, int length = kLength)
      : backend_(std::move(backend)), pages_(2 * ceil_div(length, kPageTokens)), tokens_(random_tokens(length)) {
    const int pages = std::ssize(pages_);
    std::iota(pages_.rbegin(), pages_.rend(), 0);
    backend_->load(program, {2 * kLength, kLength, 2, length, pages, pages, 4, feature.key_type, feature.value_type});
  }

  Span span(int sequence, int position, int tokens) const {
    const auto own = std::span(pages_).subspan(sequence * pages_.size() / 2);
    return {position, tokens, sequence == 0 ? tokens : 0, own, own, sequence};
  }

  Token token(const Span& of, int position) const { return (tokens_[position] + of.pages[0]) % OneOp::kTokens; }

  Rows run(const std::vector<Span>& spans) {
    Step step = {.spans = spans};
    int outputs = 0;
    for (const Span& one : spans) {
      for (int i = 0; i < one.tokens; ++i) step.tokens.push_back(token(one, one.position + i));
      outputs += one.outputs;
    }
    const Logits logits = backend_->run(step);
    Rows rows;
    for (int row = 0; row < outputs; ++row) rows.insert(rows.end(), logits.row(row).begin(), logits.row(row).end());
    return rows;
  }

  // The first sequence's rows. The second shares its steps if asked.
  Rows in_chunks(int chunk, bool in_company = false) {
    Rows rows;
    for (int first = 0, steps = 0; first < std::ssize(tokens_); first += chunk, ++steps) {
      std::vector spans = {span(0, first, std::min<int>(chunk, std::ssize(tokens_) - first))};
      if (in_company) spans.insert(spans.begin(), span(1, 2 * steps, 2));
      std::ranges::copy(run(spans), std::back_inserter(rows));
    }
    return rows;
  }

 private:
  std::unique_ptr<Backend> backend_;
  std::vector<int32_t> pages_;
  Tokens tokens_;
};

inline std::unique_ptr<Backend> cpu(int threads = 1, const std::string& isa = "") {
  return make_cpu_backend({.thread_config = {.threads = threads, .poll = 0}, .isa = isa});
}

inline float largest_difference(const Rows& a, const Rows& b) {
  EXPECT_EQ(a.size(), b.size());
  return std::inner_product(
      a.begin(), a.end(), b.begin(), 0.0F,
      [](float worst, float one) { return std::isnan(one) ? 1e9F : std::max(worst, one); },
      [](float x, float y) { return std::abs(x - y); });
}

}  // namespace quern::test::op_features
