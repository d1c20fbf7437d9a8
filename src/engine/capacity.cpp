#include <algorithm>

#include "base/bits.h"
#include "base/error.h"
#include "engine/engine.h"

namespace quern {
namespace {

// Keeps every count of positions or pages well inside an int.
constexpr int64_t kMaxPositions = 1 << 30;
// A context that nobody asked for may shrink to fit the memory, but not below this.
constexpr int64_t kMinAutomaticContext = 512;

int64_t mebibytes(int64_t bytes) { return ceil_div(bytes, 1 << 20); }

Capacity capacity_for(int64_t context, const EngineOptions& options) {
  if (context * options.sequences > kMaxPositions) {
    fail("{} sequences with a context of {} tokens are more than can be held", options.sequences, context);
  }
  Capacity capacity;
  capacity.context = context;
  capacity.sequences = options.sequences;
  capacity.pages = ceil_div(context, kPageTokens) * options.sequences;
  capacity.step_tokens = std::min<int64_t>(options.step_tokens, context * options.sequences);
  capacity.step_outputs = std::min(capacity.step_tokens, std::max(options.step_outputs, options.sequences));
  return capacity;
}

}  // namespace

Capacity plan_capacity(const Program& program, const Backend& backend, const EngineOptions& options) {
  if (options.context < 0) fail("the context must be 0 or more tokens, not {}", options.context);
  if (options.sequences < 1) fail("the number of sequences must be at least 1, not {}", options.sequences);
  if (options.step_tokens < 1) fail("the batch size must be at least 1, not {}", options.step_tokens);
  if (program.context_is_fixed && options.context > program.trained_context) {
    fail("a context of {} tokens was asked for, but this model has only {} positions", options.context,
         program.trained_context);
  }

  const bool automatic = options.context == 0;
  const int64_t free = backend.free_memory();
  int64_t context = automatic ? std::min(program.trained_context, kMaxPositions / options.sequences) : options.context;
  while (true) {
    const Capacity capacity = capacity_for(context, options);
    const MemoryNeed need = backend.memory_need(program, capacity);
    const int64_t cache = need.page * capacity.pages;
    if (need.weights + need.buffers + cache <= free) return capacity;
    if (!automatic || context <= kMinAutomaticContext) {
      fail(
          "not enough memory: {} MiB are available, but the weights need {} MiB, buffers {} MiB and a context of {} "
          "tokens {} MiB",
          free >> 20, mebibytes(need.weights), mebibytes(need.buffers), context, mebibytes(cache));
    }
    context = std::max(context / 2, kMinAutomaticContext);
  }
}

}  // namespace quern
