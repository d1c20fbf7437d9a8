// Each option of the ops, in a program of its own: the CPU against the reference, and the same bits however the work is
// arranged.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/support.h"
#include "backends/trial_program.h"
#include "base/bits.h"
#include "engine/harness.h"
#include "program/identity.h"

namespace quern::test {
namespace {

constexpr int kWidth = 640;
constexpr int kLength = 140;  // into a second KV split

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
  bool on_gpu = false;
  WeightType key_type = WeightType::kF16;
  WeightType value_type = WeightType::kF16;
};

void PrintTo(const Feature& feature, std::ostream* out) { *out << feature.name; }

std::vector<Feature> attention_features() {
  constexpr WeightType kF16 = WeightType::kF16;
  constexpr WeightType kQ4 = WeightType::kQ4_0;
  const auto latent = [](OneOp& m) { m.attention({1, 80, 72, false, true}, 3, {.rope = m.rope(74)}); };
  return {
      {"Attention", [](OneOp& m) { m.attention(); }, true},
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
      {"ManyQueryHeads", [](OneOp& m) { m.attention({1, 4, 2}, 50); }, true},
      {"Latent", latent},
      {"LatentNarrowerThanAVector", [](OneOp& m) { m.attention({2, 10, 6, false, true}, 1); }},
      {"LatentInQ8", [](OneOp& m) { m.attention({1, 40, 20, false, true}); }, false, WeightType::kQ8_0},
      {"LatentInQ4", [](OneOp& m) { m.attention({1, 48, 40, false, true}); }, false, kQ4},
      {"KeysInQ4", [](OneOp& m) { m.attention({1, 64, 8}); }, false, kQ4, kF16},
      {"ValuesInQ4", [](OneOp& m) { m.attention({1, 8, 64}); }, false, kF16, kQ4},
      {"PaddedHeadsInQ4", [](OneOp& m) { m.attention({2, 24, 40}, 1); }, false, kQ4, kQ4},
  };
}

std::vector<Feature> features() {
  std::vector<Feature> all = attention_features();
  all.insert(
      all.end(),
      {
          {"Linear", [](OneOp& m) { m.linear(); }, true},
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
          {"Experts", [](OneOp& m) { m.experts(); }, true},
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
          {"ConvolutionInPlace", [](OneOp& m) { m.convolution(600, 3); }, true},
          {"LongConvolution", [](OneOp& m) { m.convolution(20, 20).in_gate = m.take(20); }, true},
          {"ConvolutionBias", [](OneOp& m) { m.convolution(70, 4).bias = m.vector(70); }},
          {"DeltaRule", [](OneOp& m) { m.delta_rule(); }, true},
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

  Rows run(const std::vector<Span>& spans) {
    Step step = {.spans = spans};
    int outputs = 0;
    for (const Span& one : spans) {
      for (int i = 0; i < one.tokens; ++i)
        step.tokens.push_back((tokens_[one.position + i] + one.pages[0]) % OneOp::kTokens);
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

std::unique_ptr<Backend> cpu(int threads = 1, const std::string& isa = "") {
  return make_cpu_backend({.thread_config = {.threads = threads, .poll = 0}, .isa = isa});
}

float largest_difference(const Rows& a, const Rows& b) {
  EXPECT_EQ(a.size(), b.size());
  return std::inner_product(
      a.begin(), a.end(), b.begin(), 0.0F,
      [](float worst, float one) { return std::isnan(one) ? 1e9F : std::max(worst, one); },
      [](float x, float y) { return std::abs(x - y); });
}

class OpFeature : public ::testing::TestWithParam<Feature> {
 protected:
  OpFeature() {
    GetParam().make(made_);
    made_.finish(made_.out);
    whole_ = on(cpu()).in_chunks(kLength);
  }

  Sequences on(std::unique_ptr<Backend> backend) const { return {made_.program, std::move(backend), GetParam()}; }

  OneOp made_;
  Rows whole_;
};
INSTANTIATE_TEST_SUITE_P(All, OpFeature, ::testing::ValuesIn(features()), ::testing::PrintToStringParamName());

// Keys may round the other way, by one step of their type.
TEST_P(OpFeature, AgreesWithTheReference) {
  const float limit = made_.program.caches.empty() ? 1e-4F : 3e-3F;
  EXPECT_LT(largest_difference(whole_, on(make_reference_backend()).in_chunks(kLength)), limit);
}

TEST_P(OpFeature, HasTheSameBitsInAnyBatchOnAnyThreadsAndIsa) {
  for (const auto& [threads, chunk] : {std::pair{1, 1}, {2, 7}, {7, kLength}, {7, 45}})
    EXPECT_TRUE(same_bits(on(cpu(threads)).in_chunks(chunk, chunk % 2 == 1 && chunk > 1), whole_))
        << threads << ", " << chunk;
  for (const std::string& isa : isa_names()) {
    if (chosen_isa(isa) != isa || isa == chosen_isa("")) continue;
    EXPECT_TRUE(same_bits(on(cpu(1, isa)).in_chunks(kLength), whole_)) << isa;
  }
}

// On seven threads, a convolution's parts end at multiples of 16 tokens.
TEST_P(OpFeature, ResumesFromSnapshots) {
  Sequences sequences = on(cpu(7));
  const Snapshot snapshots[] = {{32, 1}, {37, 2}, {100, 3}};
  Span span = sequences.span(0, 0, 100);
  span.snapshots = snapshots;
  sequences.run({span});
  for (const auto [position, slot] : snapshots) {
    Span rest = sequences.span(0, position, kLength - position);
    rest.slot = slot;
    EXPECT_TRUE(same_bits(sequences.run({rest}), Rows(whole_.begin() + position * made_.out.width, whole_.end())));
  }
}

TEST(OpFeatures, EachHasItsOwnIdentityAndIsNamedIfAGpuLacksIt) {
  std::set<uint64_t> hashes;
  for (const Feature& feature : features()) {
    OneOp made;
    feature.make(made);
    EXPECT_TRUE(hashes.insert(settings_hash(made.program)).second) << feature.name;
    const Capacity capacity = {.key_type = feature.key_type, .value_type = feature.value_type};
    EXPECT_EQ(gpu::missing_feature(made.program, capacity).has_value(), !feature.on_gpu) << feature.name;
  }
}

TEST(OpFeatures, ASpanCanSeeAllOfItself) {
  OneOp made;
  made.attention().mask = {.reach = Attention::Reach::kSpanEnd, .window = 20};
  made.finish(made.out);
  const auto rows_of = [&](std::unique_ptr<Backend> backend) {
    Sequences sequences(made.program, std::move(backend), {});
    sequences.run({sequences.span(0, 0, kLength)});
    return sequences.run({sequences.span(1, 0, 3), sequences.span(0, 120, 16)});
  };
  const Rows rows = rows_of(cpu());
  EXPECT_LT(largest_difference(rows, rows_of(make_reference_backend())), 3e-3);
  EXPECT_TRUE(same_bits(rows_of(cpu(7)), rows));

  // Only the last token sees what it would have seen anyway.
  std::get<Attention>(made.program.ops[2]).mask.reach = Attention::Reach::kItself;
  const Rows causal = rows_of(cpu());
  EXPECT_EQ(std::mismatch(rows.rbegin(), rows.rend(), causal.rbegin()).first - rows.rbegin(), made.out.width);
}

TEST(OpFeatures, ValuesInTheKeysGiveTheBitsOfTwoCopiesInLessRoom) {
  const auto run = [](bool shared) {
    OneOp made;
    made.attention({1, 80, 64, false, shared});
    std::get<StoreKv>(made.program.ops[1]).values = made.x.slice(0, 64);
    made.finish(made.out);
    EXPECT_EQ(cpu()->memory_need(made.program, {}).page, 2 * kPageTokens * (shared ? 80 : 80 + 64));
    return Sequences(made.program, cpu(), {}).in_chunks(kLength);
  };
  EXPECT_TRUE(same_bits(run(true), run(false)));
}

// The results of 100 queries over five KV splits are more than two threads have room for.
TEST(OpFeatures, AttentionInSeveralRoundsHasTheSameBits) {
  constexpr int kLong = 4 * 128 + 20;
  OneOp made;
  made.attention({1, 4, 600}, 1);
  made.finish(made.out);
  const auto last_step = [&](int threads) {
    Sequences sequences(made.program, cpu(threads), {}, kLong);
    for (int first = 0; first < kLong; first += kLength) {
      Span span = sequences.span(0, first, std::min(kLength, kLong - first));
      span.outputs = 0;
      sequences.run({span});
    }
    return sequences.run({sequences.span(0, kLong - 100, 100)});
  };
  EXPECT_TRUE(same_bits(last_step(2), last_step(1)));
}

}  // namespace
}  // namespace quern::test
