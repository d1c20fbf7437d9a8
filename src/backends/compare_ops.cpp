#include "backends/compare_ops.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/cpu/check.h"
#include "backends/trial_program.h"
#include "base/bits.h"

namespace quern {
namespace {

constexpr int kWidth = 1280;

// The errors that are allowed. Each back end rounds inputs to bytes in its own way, which moves a gated product by 2%.
constexpr double kRoundsBytes = 0.1;
constexpr double kRoundsHalves = 0.01;
constexpr double kRoundsNothing = 0.001;

double attention_limit(WeightType cache) { return cache == WeightType::kQ8_0 ? kRoundsBytes : kRoundsHalves; }

// Each op reads parts of one random row and writes its own part of the logits, so a fault stays in one place.
class Trial : public TrialProgram {
 public:
  struct Result {
    std::string name;
    Value value;
    double limit;
  };

  Trial(WeightType cache, const std::set<WeightType>& types) : TrialProgram(kWidth) {
    add_attention(cache);
    add_latent_attention(cache);
    add_recurrences();
    add_products(types);
    add_head_products();
    add_experts();
    add_row_ops();
    finish({results_.buffer, program.buffer_widths[results_.buffer]});
  }

  std::vector<Result> results;

 private:
  Value result(std::string_view name, int width, double limit = kRoundsNothing) {
    int& total = program.buffer_widths[results_.buffer];
    results.push_back({std::string(name), results_.slice(std::exchange(total, total + width), width), limit});
    return results.back().value;
  }

  void add_attention(WeightType cache) {
    program.window = 11;
    program.ropes = {{Rope::Pairing::kNeox, {0.1, 0.02, 0.003, 1e-4}, 1.1}, {Rope::Pairing::kAdjacent, {0.15, 0.01}}};
    program.caches = {{2, 64, 48, false}, {1, 36, 36, true}};
    for (int i = 0; i < 2; ++i) {
      const auto [heads, key_width, value_width, windowed, values_in_keys, stride] = program.caches[i];
      const int queries = windowed ? 5 : 4;
      const HeadTransform steps = {norm(key_width), i};
      program.ops.emplace_back(StoreKv{i, x.slice(0, heads * key_width), x.slice(128, heads * value_width), steps});
      program.ops.emplace_back(Attention{
          i, x.slice(256, queries * key_width), steps, 0.3F,
          result(windowed ? "windowed attention" : "attention", queries * value_width, attention_limit(cache))});
    }
    const HeadTransform later_norm = {Norm{.weight = vector(2 * 64), .epsilon = 1e-5F, .per_run = true}, 0, true};
    program.ops.emplace_back(Attention{.queries = x.slice(512, 2 * 64),
                                       .query_transform = later_norm,
                                       .scale = 0.3F,
                                       .out = result("attention with sinks and a cap", 2 * 48, attention_limit(cache)),
                                       .position_scale = PositionScale{0.5F, 2},
                                       .score_cap = 3,
                                       .sinks = vector(2, 0, 2)});
  }

  void add_latent_attention(WeightType cache) {
    const int id = std::ssize(program.caches);
    program.caches.push_back({.heads = 1, .key_width = 72, .value_width = 64, .values_in_keys = true});
    const HeadTransform steps = {.rope = std::ssize(program.ropes)};
    program.ropes.push_back({Rope::Pairing::kAdjacent, {0.2, 0.05, 0.01, 0.002}, 1, 64});
    program.ops.emplace_back(StoreKv{id, x.slice(0, 72), x.slice(0, 64), steps});
    program.ops.emplace_back(
        Attention{id, x.slice(72, 3 * 72), steps, 0.3F, result("latent attention", 3 * 64, attention_limit(cache))});
  }

  void add_recurrences() {
    program.ops.emplace_back(CausalConv1d{x.slice(0, 300),
                                          x.slice(300, 300),
                                          4,
                                          vector(4 * 300, -1, 1),
                                          {Activation::kSilu},
                                          x.slice(600, 300),
                                          result("convolution", 300),
                                          vector(300, -1, 1)});
    for (const int gates : {2, 96}) {
      program.ops.emplace_back(DeltaRule{48, x.slice(0, 48), x.slice(48, 48), x.slice(96, 96), x.slice(200, 2),
                                         x.slice(300, gates), vector(gates), vector(2, -0.3F, -0.1F),
                                         gates == 2 ? std::nullopt : std::optional(-1.0F),
                                         result(gates == 2 ? "delta rule" : "delta rule by feature", 96)});
    }
    program.ops.emplace_back(SelectiveScan{20, x.slice(0, 4 * 36), x.slice(150, 40), x.slice(190, 40), x.slice(230, 4),
                                           vector(4, -1, 1), vector(4, -0.3F, -0.1F), vector(4), x.slice(300, 4 * 36),
                                           result("selective scan", 4 * 36)});
  }

  void add_products(const std::set<WeightType>& types) {
    Linear by_type = {x.slice(0, 256)};
    for (const TypeInfo& type : all_types()) {
      if (type.decode == nullptr || (!types.empty() && !types.contains(type.type))) continue;
      const uint8_t* data = bytes.emplace_back(random_weights(type.type, 256 * 37, random)).data();
      by_type.projections.push_back(
          {.product = {{"", type.type, {256, 37, 1, 1}, data}},
           .out = result(type.name, 37, type.block_weights > 1 ? kRoundsBytes : kRoundsHalves)});
    }
    program.ops.emplace_back(by_type);

    const auto product = [&](WeightType type, int columns, Activation::Kind kind) {
      return Product{floats(type, {columns, 40, 1, 1}, 0.1F), 0.7F, vector(40, -1, 1), {kind, 2}};
    };
    program.ops.emplace_back(Linear{x,
                                    norm(kWidth),
                                    {{.product = product(WeightType::kQ4_0, kWidth, Activation::kSilu),
                                      .up = product(WeightType::kQ8_0, kWidth, Activation::kNone),
                                      .out = result("gated product", 40, kRoundsBytes)}}});
    const Value sum = result("added product", 40, kRoundsBytes);
    program.ops.emplace_back(
        Linear{x,
               Norm{vector(kWidth), vector(kWidth), 1e-5F, true},
               {{.product = product(WeightType::kF16, 100, Activation::kGelu), .first_input = 7, .out = sum}}});
    program.ops.emplace_back(Linear{
        x.slice(0, 96), {}, {{.product = product(WeightType::kQ4_0, 96, Activation::kSitu), .add = true, .out = sum}}});
  }

  // A GPU does each kind in one job: those that read the same inputs, and those that read their own.
  void add_head_products() {
    constexpr int kHeads = 3;
    const Value out = result("products for each head", kHeads * 2 * 18, kRoundsBytes);
    Linear linear = {x.slice(0, 8 + kHeads * 160)};
    for (int i = 0; i < 2 * kHeads; ++i) {
      linear.projections.push_back({.product = {floats(WeightType::kQ8_0, {i % 2 == 0 ? 160 : 32, 18, 1, 1})},
                                    .first_input = i % 2 == 0 ? 8 + i / 2 * 160 : 0,
                                    .out = out.slice(i * 18, 18)});
    }
    program.ops.emplace_back(linear);
  }

  void add_experts() {
    constexpr int kExperts = 6;
    const auto matrices = [&](int columns, int rows, Activation::Kind kind) {
      return ExpertMatrices{floats(WeightType::kQ4_0, {columns, rows, kExperts, 1}, 0.1F),
                            0,
                            vector(kExperts),
                            {kind},
                            vector(kExperts * rows, -0.2F, 0.2F)};
    };
    for (const Routing::Scores scores : {Routing::kSoftmax, Routing::kSigmoid}) {
      const VectorId bias = vector(kExperts, 0, 0.1F);
      program.vectors.back().values[1] = 10;
      program.ops.emplace_back(
          Experts{x.slice(0, 160),
                  norm(160),
                  x.slice(500, kExperts),
                  {scores, bias, 2, scores == Routing::kSigmoid, 1.5F},
                  matrices(160, 64, Activation::kSilu),
                  matrices(160, 64, Activation::kNone),
                  matrices(64, 24, Activation::kNone),
                  false,
                  result(scores == Routing::kSoftmax ? "experts by softmax" : "experts by sigmoid", 24, kRoundsBytes)});
    }
    program.ops.emplace_back(Experts{.in = x.slice(0, 32),
                                     .router = x.slice(510, kExperts),
                                     .routing = {.scores = Routing::kRootOfSoftplus,
                                                 .chosen = 2,
                                                 .groups = 2,
                                                 .chosen_groups = 1,
                                                 .chooses_by_logits = true},
                                     .up = matrices(32, 32, Activation::kReluSquared),
                                     .down = matrices(32, 24, Activation::kNone),
                                     .out = result("experts by groups, without a gate", 24, kRoundsBytes),
                                     .gated = false});
  }

  void add_row_ops() {
    program.ops.emplace_back(Elementwise{x.slice(0, 60),
                                         norm(30),
                                         30,
                                         x.slice(60, 60),
                                         {Activation::kSigmoid},
                                         x.slice(120, 60),
                                         0.5F,
                                         result("elementwise", 60)});
    const Value activated = result("activations", 8 * Activation::kKinds);
    for (int kind = 0; kind < Activation::kKinds; ++kind) {
      program.ops.emplace_back(Elementwise{.in = x.slice(0, 8),
                                           .gate = x.slice(8, 4),
                                           .gate_activation = {static_cast<Activation::Kind>(kind), 0.5F},
                                           .out = activated.slice(8 * kind, 8)});
    }
    program.ops.emplace_back(Blend{{x.slice(0, 20), x.slice(20, 20), x.slice(40, 20)}, norm(20), result("blend", 20)});
  }

  Value results_ = program.add_value(0);
};

using Table = std::vector<std::vector<float>>;

// Random blocks differ hugely in size, so each column is measured against its own.
double worst_row(const Table& got, const Table& expected, Value value) {
  std::vector<double> errors(got.size());
  for (int column = value.offset; column < value.offset + value.width; ++column) {
    double size = 1e-60;
    for (const std::vector<float>& row : expected) size += std::pow(row[column], 2) / expected.size();
    for (size_t row = 0; row < got.size(); ++row)
      errors[row] += std::pow(double{got[row][column]} - expected[row][column], 2) / size;
  }
  const bool finite = std::isfinite(std::accumulate(errors.begin(), errors.end(), 0.0));
  return finite ? std::sqrt(std::ranges::max(errors) / value.width) : std::numeric_limits<double>::infinity();
}

// Whether the back end picks the largest logits itself, and picks those that it would have returned.
bool selects_well(Backend& backend, Step step) {
  const std::span<const float> row = backend.run(step).row(0);
  std::vector<float> sorted(row.begin(), row.end());
  const std::vector<float> logits = sorted;
  std::ranges::sort(sorted, std::greater());
  step.top_k = 7;
  const Logits result = backend.run(step);
  if (!result.has_candidates(0)) return false;
  const Candidate* chosen = result.candidates;
  for (int i = 0; i < step.top_k; ++i) {
    const auto token = static_cast<size_t>(chosen[i].token);
    if (token >= logits.size() || chosen[i].logit != sorted[i] || logits[token] != sorted[i]) return false;
  }
  return true;
}

// Far enough into a sequence for a GPU to merge the results of several blocks: the end of a prompt, and one token.
OpDifference compare_long_attention(Backend& tried, Backend& trusted, WeightType cache) {
  constexpr int kPositions = 600;
  constexpr int kOutputs = 17;
  constexpr int kHead = 96;
  TrialProgram made(4 * kHead);
  const Value out = made.program.add_value(2 * kHead);
  made.program.caches = {{1, kHead, kHead}};
  made.program.ops.emplace_back(StoreKv{0, made.x.slice(0, kHead), made.x.slice(kHead, kHead)});
  made.program.ops.emplace_back(Attention{.queries = made.x.slice(2 * kHead, 2 * kHead), .scale = 0.2F, .out = out});
  made.finish(out);
  const TrialSequence sequence(kPositions, kPositions, kOutputs, cache);
  const auto rows_from = [&](Backend& backend) {
    backend.load(made.program, sequence.capacity);
    const std::vector<float> all = sequence.run_all(backend);
    Table table;
    for (auto row = all.begin(); row != all.end(); row += out.width) table.emplace_back(row, row + out.width);
    table.push_back(sequence.run(backend, kPositions - 1, kPositions, 1));
    return table;
  };
  return {"long attention", worst_row(rows_from(tried), rows_from(trusted), out), attention_limit(cache)};
}

}  // namespace

std::vector<OpDifference> compare_ops(Backend& tried, Backend& trusted, int tokens, WeightType cache,
                                      const std::set<WeightType>& types) {
  const Trial trial(cache, types);
  const int pages = ceil_div(tokens + 3, kPageTokens);
  const int rows = std::max(tokens, 3);
  const Capacity capacity = {rows, rows, 2, tokens + 3, pages + 1, pages + 1, 2, cache, cache};
  tried.load(trial.program, capacity);
  trusted.load(trial.program, capacity);

  std::vector<int32_t> ids(pages + 1);
  std::iota(ids.rbegin(), ids.rend(), 0);
  const auto span = [&](int sequence, int position, int count) {
    const std::span<const int32_t> own = sequence == 0 ? std::span(ids).first(pages) : std::span(ids).last(1);
    return Span{position, count, count, own, own, sequence};
  };
  Table got;
  Table expected;
  int drawn = 0;
  for (const std::vector<Span>& spans :
       {std::vector{span(0, 0, tokens)}, {span(1, 0, 1), span(0, tokens, 2)}, {span(0, tokens + 2, 1)}}) {
    Step step = {.spans = spans};
    for (const Span& one : spans)
      std::generate_n(std::back_inserter(step.tokens), one.tokens, [&] { return drawn++ * 7 % Trial::kTokens; });
    for (const auto& [backend, table] : {std::pair{&tried, &got}, {&trusted, &expected}}) {
      const Logits logits = backend->run(step);
      for (int row = 0; row < std::ssize(step.tokens); ++row)
        table->emplace_back(logits.row(row).begin(), logits.row(row).end());
    }
  }
  std::vector<OpDifference> differences;
  differences.reserve(trial.results.size() + 2);
  for (const auto& [name, value, limit] : trial.results)
    differences.push_back({name, worst_row(got, expected, value), limit});
  differences.push_back(
      {"top-k", selects_well(tried, {.tokens = {1}, .spans = {span(1, 0, 1)}}) ? 0.0 : 1.0, kRoundsNothing});
  differences.push_back(compare_long_attention(tried, trusted, cache));
  return differences;
}

}  // namespace quern
