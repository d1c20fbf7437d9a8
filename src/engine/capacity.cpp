#include <algorithm>

#include "base/bits.h"
#include "base/error.h"
#include "base/os/machine.h"
#include "engine/engine.h"

namespace quern {
namespace {

// Keeps every count of positions or pages well inside an int.
constexpr int64_t kMaxPositions = 1 << 30;
constexpr int kMaxStates = 1 << 16;
// A context that nobody asked for may shrink to fit the memory, but not below this.
constexpr int64_t kMinAutomaticContext = 512;
// And it does not shrink below this for the sake of a copy of the weights.
constexpr int64_t kUsefulContext = 4096;
constexpr int kMaxDraft = 256;
// Each drafted token of a recurrent model takes a slot. Together they stay within this.
constexpr int64_t kMaxDraftSlotBytes = 512 << 20;

int64_t mebibytes(int64_t bytes) { return ceil_div(bytes, 1 << 20); }

void check_cache_type(std::string_view what, WeightType type) {
  if (type != WeightType::kF16 && type != WeightType::kQ8_0 && type != WeightType::kQ4_0) {
    fail("{} can be cached as F16, Q8_0 or Q4_0, not as {}", what, type_info(type).name);
  }
}

Capacity capacity_for(int64_t context, const Program& program, const EngineOptions& options) {
  const StateKinds kinds = StateKinds::of(program);
  const int drafted = options.speculation.step_tokens(program, options.sequences);
  const int64_t sequences = options.sequences;
  const int64_t snapshots = kinds.rewindable() ? 0 : options.snapshots;
  // An encoder's longest text must fit one step, and a step of shorter ones must fit the pool. So must a whole tile,
  // beside the sequences that decode.
  const int64_t whole = program.is_encoder()            ? context
                        : program.whole_tile_tokens > 0 ? program.whole_tile_tokens + sequences
                                                        : 0;
  const int64_t step_tokens = std::max<int64_t>(options.step_tokens, whole);
  const int64_t pool_tokens = std::max({context, options.pool_tokens, program.is_encoder() ? step_tokens : 0});
  if (pool_tokens > kMaxPositions) fail("a context of {} tokens is more than can be held", pool_tokens);
  Capacity capacity;
  capacity.context = context;
  capacity.sequences = sequences;
  capacity.step_tokens = std::min(step_tokens, pool_tokens);
  capacity.step_outputs = std::min(capacity.step_tokens, std::max(options.step_outputs, options.sequences + drafted));
  if (program.is_encoder()) capacity.step_outputs = capacity.step_tokens;
  capacity.key_type = options.key_type;
  capacity.value_type = options.value_type;

  // Each further sequence may end within a page, and a snapshot shares all but its last page with its sequence.
  capacity.pages = ceil_div(pool_tokens, kPageTokens) + sequences - 1 + snapshots;
  if (kinds.window > 0) {
    // A window and the tokens in flight may each start and end within a page.
    const int64_t each = ceil_div(kinds.window, kPageTokens) + 2;
    capacity.window_pages =
        std::min<int64_t>(capacity.pages, each * (sequences + snapshots) + capacity.step_tokens / kPageTokens);
  }
  if (kinds.recurrent) capacity.slots = sequences + snapshots;
  return capacity;
}

// A back end that moves memory lets every pool reach all of the prefix cache's bytes. In any other, each gets an equal
// share for good, so that none can starve.
void add_cache_room(Capacity& capacity, int64_t bytes, const MemoryNeed& need, const Backend& backend) {
  const int64_t pools =
      std::ranges::count_if(kPools, [&](Pool pool) { return capacity.reserved_state_blocks(pool) > 0; });
  if (bytes <= 0) return;
  // Half of what a limit leaves is for threads' stacks and heaps, and for requests.
  const int64_t addresses = (available_address_space() - need.weights - need.buffers - state_bytes(need, capacity)) / 2;
  if (backend.commits_lazily()) {
    capacity.spare_bytes = std::clamp<int64_t>(addresses / pools, 0, bytes);
    return;
  }
  Capacity shared = capacity;
  shared.spare_bytes = std::clamp<int64_t>(addresses, 0, bytes) / pools;
  capacity.pages = shared.max_state_blocks(Pool::kPages, need.page);
  capacity.window_pages = shared.max_state_blocks(Pool::kWindowPages, need.window_page);
  capacity.slots = shared.max_state_blocks(Pool::kSlots, need.slot);
}

}  // namespace

Capacity plan_capacity(const Program& program, const Backend& backend, const EngineOptions& options) {
  if (options.context < 0) fail("the context must be 0 or more tokens, not {}", options.context);
  if (options.sequences < 1) fail("the number of sequences must be at least 1, not {}", options.sequences);
  if (options.sequences > kMaxStates)
    fail("the number of sequences must be at most {}, not {}", kMaxStates, options.sequences);
  if (options.cache_bytes < 0) fail("the prefix cache's size must be 0 or more, not {}", options.cache_bytes);
  if (options.step_tokens < 1) fail("the batch size must be at least 1, not {}", options.step_tokens);
  if (options.snapshots < 0 || options.snapshots > kMaxStates) {
    fail("the number of snapshots must be between 0 and {}, not {}", kMaxStates, options.snapshots);
  }
  if (options.speculation.max_draft < 0 || options.speculation.max_draft > kMaxDraft) {
    fail("the longest draft must be between 0 and {} tokens, not {}", kMaxDraft, options.speculation.max_draft);
  }
  if (options.speculation.max_draft > 0 && options.speculation.min_draft > options.speculation.max_draft) {
    fail("the shortest draft, {} tokens, is longer than the longest, {}", options.speculation.min_draft,
         options.speculation.max_draft);
  }
  check_cache_type("keys", options.key_type);
  check_cache_type("values", options.value_type);
  if (program.context_is_fixed && !program.is_encoder() && options.context > program.trained_context) {
    fail("a context of {} tokens was asked for, but this model has only {} positions", options.context,
         program.trained_context);
  }

  const bool automatic = options.context == 0;
  const int64_t free = backend.free_memory() - options.reserved_bytes;
  int64_t context = automatic ? std::min(program.trained_context, kMaxPositions) : options.context;
  // llama-server divides its context among the slots, so its users give encoders more than one text can have.
  if (program.context_is_fixed) context = std::min(context, program.trained_context);
  context = std::max<int64_t>(context, 1);
  // A copy of the weights is given up only if it would not fit beside the shortest context that the user may want.
  const Capacity least = capacity_for(automatic ? std::min(context, kUsefulContext) : context, program, options);
  const MemoryNeed full = backend.memory_need(program, least);
  const int64_t room = free - full.buffers - state_bytes(full, least);
  const bool copies_all = options.repack && full.weights <= room;
  if (options.repack && !copies_all) context = least.context;
  while (true) {
    Capacity capacity = capacity_for(context, program, options);
    // The other half is for the file's pages.
    if (!copies_all) capacity.copied_weight_bytes = options.repack ? std::max<int64_t>(room / 2, 0) : 0;
    const MemoryNeed need = backend.memory_need(program, capacity);
    const int64_t cache = state_bytes(need, capacity);
    int64_t left = free - need.weights - need.buffers - cache;
    if (capacity.slots > 0) {
      const int draft_slots =
          std::min<int64_t>(options.speculation.step_tokens(program, options.sequences),
                            std::clamp<int64_t>(left / 2, 0, kMaxDraftSlotBytes) / Capacity::charged_bytes(need.slot));
      capacity.slots += draft_slots;
      left -= draft_slots * need.slot;
    }
    // The prefix cache is a convenience, so it leaves some of the memory to other programs.
    const int64_t cache_bytes = program.is_encoder() ? 0 : options.cache_bytes;
    add_cache_room(capacity, std::min(cache_bytes, copies_all ? left / 4 * 3 : left / 8), need, backend);
    if (left >= 0) return capacity;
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
