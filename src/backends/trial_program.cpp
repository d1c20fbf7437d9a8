#include "backends/trial_program.h"

#include <numeric>

#include "base/bits.h"

namespace quern {

TrialSequence::TrialSequence(int positions, int step_tokens, int step_outputs, WeightType cache)
    : capacity{.step_tokens = step_tokens,
               .step_outputs = step_outputs,
               .context = positions,
               .pages = static_cast<int>(ceil_div(positions, kPageTokens)),
               .window_pages = static_cast<int>(ceil_div(positions, kPageTokens)),
               .key_type = cache,
               .value_type = cache},
      pages_(capacity.pages) {
  std::iota(pages_.rbegin(), pages_.rend(), 0);
}

std::vector<float> TrialSequence::run(Backend& backend, int first, int end, int outputs) const {
  Step step = {.spans = {{first, end - first, outputs, pages_, pages_}}};
  // Each page has other tokens, so that a page that is missed or misplaced changes the result.
  for (int position = first; position < end; ++position)
    step.tokens.push_back((position / kPageTokens * 7 + position * position % 5) % TrialProgram::kTokens);
  const Logits logits = backend.run(step);
  std::vector<float> rows;
  for (int row = 0; row < outputs; ++row) rows.insert(rows.end(), logits.row(row).begin(), logits.row(row).end());
  return rows;
}

std::vector<float> TrialSequence::run_all(Backend& backend) const {
  const int last = capacity.context - capacity.step_tokens;
  for (int first = 0; first < last; first += capacity.step_tokens)
    run(backend, first, std::min(first + capacity.step_tokens, last), 0);
  return run(backend, last, capacity.context, capacity.step_outputs);
}

}  // namespace quern
