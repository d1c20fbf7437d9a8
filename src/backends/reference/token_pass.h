#pragma once

#include "backends/reference/maths.h"
#include "backends/reference/state.h"

namespace quern::reference {

// One token's way through a program.
class TokenPass {
 public:
  TokenPass(const Program& program, const Capacity& capacity, State& state, const Span& span, int position,
            Token token);

  // Runs the program's ops from `first` up to `end`. Attention that reaches the span's end must wait until all the
  // span's tokens have stored their keys.
  void run(size_t first, size_t end);
  Row read(Value value) const;
  void write(Value value, const Row& row, bool add = false);

 private:
  Row read_normed(Value value, const std::optional<Norm>& norm) const;
  Row read_heads(Value value, int head_width, const HeadTransform& steps) const;
  void add_change(const LowRank& change, const Row& hidden, Row& sum) const;
  Row apply(const Product& product, std::span<const double> x) const;
  Row apply(const ExpertMatrices& matrices, int expert, int rows, const Row& x) const;
  std::vector<std::pair<int, double>> route(const Row& router, const Routing& routing) const;
  bool sees(const Attention& op, int position) const;
  bool is_selected(const Selection& selection, int entry, int entries) const;
  double bias_of(const DistanceBias& bias, int head, int heads, int distance) const;
  std::span<double> own_state();

  void run(const Embed& op);
  void run(const Linear& op);
  void run(const Elementwise& op);
  void run(const Blend& op);
  void run(const StoreKv& op);
  void run(const Attention& op);
  void run(const CausalConv1d& op);
  void run(const DeltaRule& op);
  void run(const Experts& op);
  void run(const SelectiveScan& op);
  void run(const EmbedNgrams& op);
  void run(const MixStreams& op);
  void run(const Similarity& op);
  void run(const PoolBlocks& op);
  void run(const Indexer& op);
  void run(const Splice& op);

  const Program& program_;
  const Capacity& capacity_;
  State& state_;
  const Span& span_;
  int position_;
  Coordinates coordinates_ = coordinates_of(span_.tiles, position_);
  Token token_;
  size_t op_ = 0;
  std::vector<Row> buffers_;  // NaN until written
};

}  // namespace quern::reference
