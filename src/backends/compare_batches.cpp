#include "backends/compare_batches.h"

#include <fmt/core.h>

#include <cmath>

#include "backends/trial_program.h"

namespace quern {
namespace {

void add_layer(TrialProgram& made, const BatchTrial& trial) {
  Program& program = made.program;
  const Value x = made.x;
  const auto product = [&](int columns, int rows) {
    return Product{made.floats(trial.weights, {columns, rows, 1, 1}, 2 / std::sqrt(static_cast<float>(columns)))};
  };
  const int kv_heads = std::max(x.width / trial.head_width / 4, 1);
  program.window = trial.positions / 3;
  program.ropes = {{Rope::Pairing::kNeox, {0.1, 0.02, 0.003, 1e-4}}};
  for (const bool windowed : {false, true}) {
    const int cache = std::ssize(program.caches);
    program.caches.push_back({kv_heads, trial.head_width, trial.head_width, windowed});
    Linear inward = {x, made.norm(x.width)};
    for (const int width : {x.width, kv_heads * trial.head_width, kv_heads * trial.head_width})
      inward.projections.push_back({.product = product(x.width, width), .out = program.add_value(width)});
    const Value attended = program.add_value(x.width);
    program.ops.emplace_back(inward);
    program.ops.emplace_back(StoreKv{cache, inward.projections[1].out, inward.projections[2].out, {.rope = 0}});
    program.ops.emplace_back(Attention{cache, inward.projections[0].out, {.rope = 0}, 0.1F, attended});
    program.ops.emplace_back(Linear{attended, {}, {{.product = product(x.width, x.width), .add = true, .out = x}}});
  }
  const Value hidden = program.add_value(trial.hidden);
  Projection gated = {.product = product(x.width, trial.hidden), .up = product(x.width, trial.hidden), .out = hidden};
  gated.product.activation = {Activation::kSilu};
  program.ops.emplace_back(Linear{x, made.norm(x.width), {gated}});
  program.ops.emplace_back(Linear{hidden, {}, {{.product = product(trial.hidden, x.width), .add = true, .out = x}}});
  made.finish(x);
}

}  // namespace

std::vector<std::string> compare_batches(Backend& backend, const BatchTrial& trial) {
  TrialProgram made(trial.width);
  add_layer(made, trial);
  const TrialSequence sequence(trial.positions, trial.step_tokens, trial.step_tokens, trial.cache);
  backend.load(made.program, sequence.capacity);
  const std::vector<float> whole = sequence.run_all(backend);

  std::vector<std::string> differences;
  const auto try_last = [&](int tokens, int tries) {
    int wrong = 0;
    for (int i = 0; i < tries; ++i) {
      const std::vector<float> rows = sequence.run(backend, trial.positions - tokens, trial.positions, tokens);
      // NaN is never equal.
      wrong += std::equal(rows.rbegin(), rows.rend(), whole.rbegin()) ? 0 : 1;
    }
    if (wrong > 0) differences.push_back(fmt::format("{} of {} steps of {} tokens", wrong, tries, tokens));
  };
  for (const int tokens : {2, 7, 9, 17, 33, 65, 200}) {
    if (tokens < trial.step_tokens) try_last(tokens, 1);
  }
  try_last(1, trial.repeats);
  try_last(trial.step_tokens, trial.repeats);
  return differences;
}

}  // namespace quern
