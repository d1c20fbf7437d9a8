// What generic code knows about an op: buffer planning, partitioning, weight loading and state handling all read this.
#pragma once

#include <vector>

#include "program/ops.h"

namespace quern {

// How an op uses a sequence's state. It has no default, so traits that leave it out do not compile.
class StateUse {
 public:
  static StateUse none() { return {false, nullptr, std::nullopt}; }
  // `cache` is the op's own field, an index into Program::caches.
  static StateUse reads_kv(const int& cache) { return {false, &cache, std::nullopt}; }
  static StateUse writes_kv(const int& cache) { return {true, &cache, std::nullopt}; }
  // A state of this many numbers, which every token overwrites.
  static StateUse recurrent(int64_t size) { return {true, nullptr, size}; }

  bool writes;
  const int* cache;
  std::optional<int64_t> recurrent_size;

 private:
  StateUse(bool writes_state, const int* kv_cache, std::optional<int64_t> size)
      : writes(writes_state), cache(kv_cache), recurrent_size(size) {}
};

// The pointers lead into the op.
struct OpTraits {
  struct ExpertRows {
    const ExpertMatrices* matrices;
    int rows;  // used of each expert's matrix
  };

  std::vector<Value> reads;  // including an output that the op adds to
  std::vector<Value> writes;
  StateUse state;
  std::vector<const Tensor*> tables;    // in which it looks rows up
  std::vector<const Tensor*> matrices;  // by which it multiplies every token
  int experts = 0;
  std::vector<ExpertRows> expert_matrices;  // by which it multiplies the tokens routed to an expert
};

// One for each op, and no default.
OpTraits traits(const Embed& op);
OpTraits traits(const Linear& op);
OpTraits traits(const Elementwise& op);
OpTraits traits(const Blend& op);
OpTraits traits(const StoreKv& op);
OpTraits traits(const Attention& op);
OpTraits traits(const CausalConv1d& op);
OpTraits traits(const DeltaRule& op);
OpTraits traits(const Experts& op);
OpTraits traits(const SelectiveScan& op);
OpTraits traits(const EmbedNgrams& op);
OpTraits traits(const MixStreams& op);
OpTraits traits(const Similarity& op);
OpTraits traits(const PoolBlocks& op);
OpTraits traits(const Indexer& op);
OpTraits traits(const Splice& op);

// Only an exact overload counts, so an op that derives from another does not inherit its traits.
template <class SomeOp>
concept HasTraits = requires { static_cast<OpTraits (*)(const SomeOp&)>(traits); };

template <HasTraits... Ops>
OpTraits traits_of(const std::variant<Ops...>& op) {
  return std::visit([](const auto& known) { return traits(known); }, op);
}

// The values that an op reads, and then those that it writes.
std::vector<Value> values_of(const Op& op);
// Every matrix that an op multiplies by, with a view for each expert's.
std::vector<Tensor> matrices_of(const Op& op);
// Its tables, and then its matrices.
std::vector<Tensor> weights_of(const Op& op);

}  // namespace quern
