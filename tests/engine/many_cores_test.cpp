// At 64 threads, the ops of published models are cut into at least two work items a thread, as far as their sizes
// allow. Nothing is run, so no weights are needed.
#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "backends/cpu/ops/stage.h"
#include "support/testing.h"

namespace quern::test {
namespace {

constexpr int kThreads = 64;
constexpr int64_t kWanted = 2 * kThreads;
constexpr int kPrompt = 512;
constexpr int kDepth = 4096;

class ManyCores : public ::testing::Test {
 protected:
  // Of one sequence's step.
  int64_t items(const Op& op, int position, int tokens) {
    program_.ops = {op};
    const Capacity capacity = {.step_tokens = kPrompt, .context = 2 * kDepth};
    cpu::Workspace workspace(program_, capacity, kernels_, pool_);
    workspace.begin({.tokens = std::vector<Token>(tokens), .spans = {{position, tokens}}});
    return std::visit([&](const auto& known) { return cpu::make_stage(known, workspace)->plan(); }, program_.ops[0]);
  }

  // Of matrices with these numbers of rows, side by side.
  int64_t matmul_items(const std::vector<int>& rows, int tokens) {
    std::vector<cpu::PackedMatrix> matrices;
    std::vector<cpu::Job> jobs;
    matrices.reserve(rows.size());
    for (const int count : rows) {
      matrices.emplace_back(Tensor{"", WeightType::kQ4_0, {2048, count, 1, 1}}, kernels_.band_rows);
      jobs.push_back({.first = {&matrices.back()}, .tokens = tokens});
    }
    cpu::Scratch scratch(kThreads);
    return cpu::Matmul(kernels_, pool_, scratch).plan(jobs);
  }

  Value value(int width) { return program_.add_value(width); }

  const cpu::Kernels& kernels_ = cpu::best_isa("").kernels();
  ThreadPool pool_{std::vector<ThreadConfig>{{.threads = kThreads, .poll = 0}}};
  Program program_;
};

// The smallest item is two queries over one KV split, so only a short window or a short context has too few.
TEST_F(ManyCores, Attention) {
  struct Heads {
    std::string model;
    int queries;
    KvCache cache;
    int64_t decoding = kWanted;
  };
  program_.window = 512;
  for (const auto& [model, queries, cache, decoding] : {Heads{"Llama-1B, LFM2.5 and LFM2-8B", 32, {8, 64, 64}},
                                                        {"Llama-8B", 32, {8, 128, 128}},
                                                        {"Qwen3.5-2B", 8, {2, 256, 256}},
                                                        {"gemma-4-E2B", 8, {1, 512, 512}},
                                                        {"gemma-4-E2B's windows", 8, {1, 256, 256, true}, 8 / 2 * 5},
                                                        {"Kimi-Linear", 32, {1, 576, 512}},
                                                        {"DeepSeek-V2-Lite", 16, {1, 576, 512, false, true}}}) {
    SCOPED_TRACE(model);
    program_.caches = {cache};
    const Attention op = {.queries = value(queries * cache.key_width), .out = value(queries * cache.value_width)};
    EXPECT_GE(items(op, 0, kPrompt), kWanted);
    EXPECT_GE(items(op, kDepth, kPrompt), kWanted);
    EXPECT_GE(items(op, kDepth, 1), decoding);
    EXPECT_EQ(items(op, 0, 1), queries / 2);
    EXPECT_GE(items(StoreKv{0, op.queries, op.out}, 0, kPrompt), kWanted);
  }
}

// The smallest item is 64 channels.
TEST_F(ManyCores, Convolutions) {
  // LFM2.5 and LFM2-8B, Qwen3.5-2B and Nemotron 3 Nano, and Kimi-Linear.
  for (const int width : {2048, 6144, 12288}) {
    const CausalConv1d op = {.in = value(width), .taps = 4, .out = value(width)};
    EXPECT_GE(items(op, 0, kPrompt), kWanted) << width;
    EXPECT_GE(items(op, kDepth, 1), std::min<int64_t>(kWanted, width / 64)) << width;
  }
}

TEST_F(ManyCores, Recurrences) {
  const auto delta_rule = [&](int heads) {
    const Value all = value(heads * 128);
    return DeltaRule{
        .head_width = 128, .queries = all, .keys = all, .values = all, .beta = all, .gate = all, .out = all};
  };
  const Value inner = value(64 * 64);
  const SelectiveScan scan = {.state_width = 128,
                              .values = inner,
                              .b = value(8 * 128),
                              .c = inner,
                              .step = value(64),
                              .gate = inner,
                              .out = inner};
  // Qwen3.5-2B, Kimi-Linear and Nemotron 3 Nano.
  for (const Op& op : {Op(delta_rule(16)), Op(delta_rule(32)), Op(scan)}) {
    EXPECT_GE(items(op, 0, kPrompt), kWanted);
    EXPECT_GE(items(op, kDepth, 1), kWanted);
  }
}

// The smallest item is a band of rows.
TEST_F(ManyCores, Matmuls) {
  const std::vector<std::vector<int>> all_rows = {{2048, 512, 512},  // Llama-1B and LFM2
                                                  {2048},
                                                  {8192},
                                                  {6144},
                                                  {4096, 1024, 1024},  // Llama-8B
                                                  {4096},
                                                  {14336},
                                                  {128256},
                                                  {6144, 2048, 16, 16},  // Qwen3.5-2B
                                                  {2048, 256, 256},      // gemma-4-E2B
                                                  {1536},
                                                  {2304},  // Kimi-Linear, with its absorbed keys and values
                                                  std::vector<int>(32, 512),
                                                  std::vector<int>(32, 128)};
  for (const std::vector<int>& rows : all_rows) {
    const int64_t bands = std::accumulate(rows.begin(), rows.end(), 0) / kernels_.band_rows;
    EXPECT_GE(matmul_items(rows, kPrompt), kWanted) << rows[0];
    EXPECT_GE(matmul_items(rows, 1), std::min(kWanted, bands)) << rows[0];
  }
}

// Each expert is a matmul over its own tokens, here an even share of them.
TEST_F(ManyCores, Experts) {
  // LFM2-8B's two phases, and Kimi-Linear's.
  for (const auto& [experts, chosen, rows] : {std::array{32, 4, 1792}, {32, 4, 2048}, {256, 8, 1024}, {256, 8, 2304}}) {
    EXPECT_GE(matmul_items(std::vector<int>(experts, rows), kPrompt * chosen / experts), kWanted) << rows;
    EXPECT_GE(matmul_items(std::vector<int>(chosen, rows), 1), kWanted) << rows;
  }
}

}  // namespace
}  // namespace quern::test
