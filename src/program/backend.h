#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <string>

#include "program/program.h"
#include "program/step.h"

namespace quern {

// The limits that a back end is loaded for.
struct Capacity {
  int step_tokens = 1;
  int step_outputs = 1;
  int sequences = 1;
  int context = 1;  // positions in one sequence
  int pages = 1;
  int window_pages = 0;
  int slots = 0;
  WeightType key_type = WeightType::kF16;  // how the pages hold keys and values: F16, Q8_0 or Q4_0
  WeightType value_type = WeightType::kF16;
  int64_t spare_bytes = 0;  // shared by all pools, for blocks beyond those counts; 0 unless Backend::commits_lazily
  // Weights beyond this many bytes are not copied but read from the file's pages at each use. The bits are the same.
  int64_t copied_weight_bytes = std::numeric_limits<int64_t>::max();

  int reserved_state_blocks(Pool pool) const {
    return pool == Pool::kPages ? pages : pool == Pool::kSlots ? slots : window_pages;
  }
  // Ids in `pool` stay below this. It is reached only if that pool alone takes the spare bytes.
  int max_state_blocks(Pool pool, int64_t state_block_bytes) const {
    const int64_t more = reserved_state_blocks(pool) == 0 ? 0 : spare_bytes / charged_bytes(state_block_bytes);
    return reserved_state_blocks(pool) + static_cast<int>(std::min<int64_t>(more, 1 << 29));
  }
  // A state block's share of the spare bytes. At least 1 KiB, so that the number of empty blocks is bounded.
  static int64_t charged_bytes(int64_t state_block_bytes) { return std::max<int64_t>(state_block_bytes, 1024); }
};

struct MemoryNeed {
  int64_t weights = 0;  // the copy, without any that stay in the file
  int64_t buffers = 0;
  int64_t page = 0;  // bytes per state block, as are the next two
  int64_t window_page = 0;
  int64_t slot = 0;

  int64_t state_block(Pool pool) const {
    return pool == Pool::kPages ? page : pool == Pool::kSlots ? slot : window_page;
  }
};

// The bytes of all pages and slots, once every one is in use.
inline int64_t state_bytes(const MemoryNeed& need, const Capacity& capacity) {
  int64_t bytes = capacity.spare_bytes;
  for (const Pool pool : kPools) bytes += need.state_block(pool) * capacity.reserved_state_blocks(pool);
  return bytes;
}

struct Candidate {
  float logit;
  Token token;
};

// One row for each output token, in the order of the step.
struct Logits {
  const float* data = nullptr;
  int64_t stride = 0;
  size_t vocabulary = 0;
  const float* embeddings = nullptr;  // the rows of Pass::hidden
  int64_t embedding_stride = 0;
  // If not null: the Step::top_k largest logits of each row in descending order, with ties in token order. All its
  // logits were finite, and it is not in `data`. A row that is in `data` instead begins with a negative token here.
  const Candidate* candidates = nullptr;
  size_t top_k = 0;

  std::span<const float> row(int index) const { return {data + index * stride, vocabulary}; }
  bool has_candidates(int index) const { return candidates != nullptr && candidates[index * top_k].token >= 0; }
  std::span<const Candidate> candidates_of(int index) const { return {candidates + index * top_k, top_k}; }
  const float* embedding(int index) const { return embeddings + index * embedding_stride; }
};

// One row of a profile.
struct OpCost {
  std::string name;
  double seconds = 0;
  int64_t bytes = 0;  // of weights and state, moved from or to memory
  int64_t multiply_adds = 0;
  int64_t float_multiply_adds = 0;  // the part of them done in floating point rather than int8
};

// A device's roofline: its peak rates per second.
struct PeakRates {
  double bytes = 0;  // read from memory
  double byte_multiply_adds = 0;
  double float_multiply_adds = 0;
};

// Runs a Program on a device. It owns the weights and the state blocks, and knows nothing of model families or
// requests.
class Backend {
 public:
  virtual ~Backend() = default;

  // In one word, for tables.
  virtual std::string kind() const { return "CPU"; }
  // The device and its kernels, in a few words.
  virtual std::string description() const = 0;
  virtual MemoryNeed memory_need(const Program& program, const Capacity& capacity) const = 0;
  virtual int64_t free_memory() const = 0;

  // Packs weights, binds kernels and plans buffers. `program` must outlive the back end's use.
  virtual void load(const Program& program, const Capacity& capacity) = 0;
  // The result is valid until the next call.
  virtual Logits run(const Step& step) = 0;

  // `run` in two halves, for a back end that works on several steps at once. Up to `depth` may have started and not
  // finished. Each sees the state that those before it leave, and they finish in the same order.
  virtual int depth() const { return 1; }
  virtual void start(const Step& step) { started_ = run(step); }
  virtual Logits finish() { return started_; }

  // Back ends with equal formats compute identical state, and can load each other's state blocks.
  virtual std::string state_format() const = 0;
  // The bytes of one state block, as many as `memory_need` says.
  virtual void save(Pool pool, int32_t id, std::span<uint8_t> bytes) const = 0;
  virtual void restore(Pool pool, int32_t id, std::span<const uint8_t> bytes) = 0;

  // Whether a state block takes memory only from its first use until `discard`, so that the pools can share spare
  // bytes.
  virtual bool commits_lazily() const { return false; }
  // The state blocks from `first` up to `end` are not in use, and their bytes may go. Never called while a step is in
  // flight.
  virtual void discard(Pool /*pool*/, int32_t /*first*/, int32_t /*end*/) {}

  // An entry for each op, counted since the last call; none from a back end that does not count.
  virtual std::vector<OpCost> take_profile() { return {}; }
  // Runs a short benchmark. No program needs to be loaded.
  virtual PeakRates measure_peak_rates() { return {}; }

 private:
  Logits started_;
};

}  // namespace quern
