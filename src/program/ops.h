// The operations that models are made of. They are coarse, and what may be fused is declared as one op.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/token.h"
#include "formats/tensor.h"
#include "program/activation.h"

namespace quern {

// Activations: `width` floats for each token of a step, whichever sequence it belongs to.
struct Value {
  int buffer = -1;
  int width = 0;
  int offset = 0;  // where in the buffer's rows the floats start

  Value slice(int first, int count) const { return {buffer, count, offset + first}; }
  bool operator==(const Value&) const = default;
};

// An index into Program::vectors: small weights such as norms and biases, held as floats.
using VectorId = std::optional<int>;

// weight * x / sqrt(mean(x^2) + epsilon) + bias
struct Norm {
  VectorId weight;
  VectorId bias;
  float epsilon = 0;
  bool center = false;  // subtract the mean first, which makes it a LayerNorm
  // Where heads or other runs of features are normalised alone: `weight` and `bias` hold each run's own, one after
  // another. Otherwise all runs use the same.
  bool per_run = false;
  // If not 0, the norm only shortens: y * min(1, max_length / (|y| + epsilon)), with y = weight * x.
  float max_length = 0;
};

// T (signs * x), where T is the orthonormal Walsh-Hadamard transform of each run of `block` features.
struct Rotation {
  int block = 0;   // a power of two that divides the width
  VectorId signs;  // 1 or -1 for each feature
  // If not 0, x is made of heads this wide, which are first reordered from [repeat][key head] to [key head][repeat].
  int head_width = 0;
  int key_heads = 1;

  bool operator==(const Rotation&) const = default;
};

// A LoRA adapter's change to one matrix: scale * b a, times the scale that the token's span gives the adapter.
struct LowRank {
  int adapter = 0;  // an index into Program::adapters
  Tensor a;         // {inputs, rank}; for a table, {rank, tokens}
  Tensor b;         // {rank, outputs}
  float scale = 1;

  int rank() const { return static_cast<int>(b.columns()); }
};

// out = scale * (table + adapters)[token] + positions[position] + types[0 or 1]
struct Embed {
  Tensor table;
  int first_column = 0;  // `out` takes the table's columns from here on
  float scale = 1;
  std::optional<Tensor> positions;
  Value out;
  std::optional<Rotation> rotation;  // of the table's rows, which is undone: signs * T row. It reorders no heads
  std::optional<Tensor> types;       // from Span::second_text on, its second row is taken, if it has one
  std::vector<LowRank> adapters;
};

// Rows of a table, chosen by hashes of the n-grams that end at a token, side by side and times `scale`. A sequence's
// state is its last tokens.
struct EmbedNgrams {
  struct Head {
    int tokens = 2;  // of its n-gram
    int64_t first_row = 0;
    int64_t rows = 1;
  };

  Tensor table;
  float scale = 1;
  std::vector<uint64_t> multipliers;  // one for each token of the longest n-gram, newest first
  std::vector<Head> heads;
  Token boundary = 0;  // stands in for every token before the sequence, or before an earlier boundary
  Value out;

  // The head's share of the table is indexed by the XOR of each token times its multiplier.
  int64_t row_of(const Head& head, std::span<const Token> newest_first) const;
};

// A matmul with its epilogue: activation(scale * (weight rotation(x) + adapters x) + bias)
struct Product {
  Tensor weight;
  float scale = 1;
  VectorId bias;
  Activation activation;
  std::optional<Rotation> rotation;
  std::vector<LowRank> adapters;
};

// out = product, times `up` if there is one; or that added to `out`.
struct Projection {
  Product product;
  std::optional<Product> up;  // of the same shape
  int first_input = 0;        // the matmul reads x from this feature on, for as many features as it has columns
  bool add = false;
  Value out;
};

// Any number of projections of x = norm(in). No output may overlap another.
struct Linear {
  Value in;
  std::optional<Norm> norm;
  std::vector<Projection> projections;
};

// In the rows of a picture's tokens, out = the tile's features from `first_feature` on; or that added to `out`. The
// rows of text stay as they are.
struct Splice {
  Value out;
  int first_feature = 0;
  bool add = false;
};

struct Bounds {
  float low = 0;
  float high = 0;
};

// out = scale * (norm(in) * gate_activation(gate) + plus), clamped to any bounds. `out` may be any of the inputs.
struct Elementwise {
  Value in;
  std::optional<Norm> norm;
  int norm_width = 0;         // if not 0, each run of this many features is normalised alone
  std::optional<Value> gate;  // one number for each of as many equal parts of `in`: features, heads or the whole row
  Activation gate_activation;
  std::optional<Value> plus;
  float scale = 1;
  Value out;
  std::optional<Bounds> bounds;
};

// Attention over residuals, as in Kimi K3: out = the average of the candidates y, weighted by the softmax of their
// scores sum(norm(y)).
struct Blend {
  std::vector<Value> candidates;
  Norm norm;
  Value out;                     // none of the candidates
  bool averages_normed = false;  // it averages y after the same norm without weights
};

// Hyper-connections: stream j of `out` is the sum over the streams i of `in`, each times W[i][j]; or that added to it.
// Without weights, W = 1 / streams. Without iterations, W = weights + epsilon. With them, W starts as
// softmax(weights[i]) + epsilon. Sinkhorn's method then divides it by the sums of its columns, and in each further
// iteration by those of its rows and of its columns. Epsilon is added to every such sum.
struct MixStreams {
  int streams = 1;  // of `in`, side by side; those of `out` are as wide
  Value in;
  std::optional<Value> weights;
  float epsilon = 0;
  int iterations = 0;
  bool add = false;
  Value out;  // not `in`
};

// For each of as many equal parts of `a` and `b` as `out` is wide: sign(s) * sqrt(max(|s|, 1e-6)), where s is their dot
// product over the root of their width.
struct Similarity {
  Value a;
  Value b;
  Value out;
};

// out = the average of `in` over a block of positions, from its first up to this token. Each feature is weighted by the
// softmax of its own gates. If `in` is twice as wide as `out`, blocks overlap: one average covers the first halves of
// the previous block's tokens and the second halves of this block's. A sequence's state is the sums so far.
struct PoolBlocks {
  int block = 1;
  Value in;
  std::optional<Value> gates;  // as wide as `in`; without them, all tokens weigh the same
  VectorId gate_bias;          // [position in the block][feature], with gates
  Value out;
};

// Applied to each head of the queries, keys or values before attention: a norm (QK-norm), and then RoPE.
struct HeadTransform {
  std::optional<Norm> norm;
  std::optional<int> rope;  // an index into Program::ropes
  bool rope_first = false;  // the norm follows RoPE instead
};

// Appends each token's keys and values to its sequence's pages.
struct StoreKv {
  int cache = 0;  // an index into Program::caches
  Value keys;
  Value values;
  HeadTransform key_transform;
  HeadTransform value_transform;
};

// Multiplies the queries at position p by 1 + growth * ln(1 + floor((p + offset) / period)).
struct PositionScale {
  float growth = 0;
  int period = 1;
  int offset = 0;
  bool smooth = false;  // the logarithm is of max(1, (p + offset) / period) instead

  double at(int position) const;
};

// Chooses what sparse attention sees. Each entry k of a sparse cache of one head scores the sum over query heads of
// weight * max(q . k, 0). `out` gets the numbers of the best in rising order, and then -1 if there are fewer entries
// than it is wide. Ties go to the earlier entry.
struct Indexer {
  int cache = 0;
  Value queries;
  HeadTransform query_transform;
  std::optional<Value> weights;  // one for each head, or else 1
  Value out;
};

// The part of a sparse cache that a token sees: some of the finished blocks of `block` consecutive entries.
struct Selection {
  Value blocks;  // from an Indexer that has one entry for each block
  int block = 1;
  bool with_tail = false;  // and the entries after the last finished block
};

// Adds a term to the score of a position d before the query, for d below `extent`: the dot product of the head's part
// of `features` and a column of `table`. The position scale applies to it, and the op's own scale does not.
struct DistanceBias {
  Value features;
  VectorId table;  // [feature][extent - 1 - d]
  int extent = 0;
};

// Grouped-query attention (GQA) over a paged KV cache. Query head h reads KV head h / (heads / KV heads).
struct Attention {
  // The last position that a query sees.
  enum class Reach {
    kItself,
    kBeforeItself,
    kSpanEnd,  // so the results depend on how a sequence is cut into spans
  };
  // The positions that a query sees in a cache that is not sparse. One that sees none gives zeros.
  struct Mask {
    Reach reach = Reach::kItself;
    int first_position = 0;
    int window = 0;        // if not 0, a query at p sees nothing before p - window + 1, in any kind of cache
    bool chunked = false;  // a window begins at the last multiple of its length, and does not slide
    int ahead = 0;         // if not 0, it sees nothing after p + ahead

    bool operator==(const Mask&) const = default;
  };

  int cache = 0;
  Value queries;
  HeadTransform query_transform;
  float scale = 1;
  Value out;
  Mask mask;
  std::optional<PositionScale> position_scale;
  float score_cap = 0;  // if not 0, a scaled score s becomes score_cap * tanh(s / score_cap)
  VectorId sinks;       // for each query head, one more score in the softmax, which has no value and is taken as it is

  std::optional<Value> token_sinks;  // sinks that differ from token to token, in place of those
  // The value of a token's sinks is what `out` holds. With another op's `log_totals` as the sinks, the two ops together
  // are one softmax over two caches.
  bool continues = false;
  std::optional<Value> log_totals;            // gets each head's logarithm of the sum of exp(score); it needs sinks
  std::optional<Selection> selection;         // without one, a query sees every entry of a sparse cache
  std::optional<DistanceBias> distance_bias;  // not with a sparse cache
  std::optional<int> result_rope;             // turns each head of the result
  bool sees_whole_tiles = false;  // a picture's token also sees the later ones of its tile, which share its span
};

// A depthwise convolution: out = out_gate * activation(conv(in * in_gate) + bias). A sequence's state is its last
// inputs.
struct CausalConv1d {
  Value in;
  std::optional<Value> in_gate;
  int taps = 0;
  VectorId weights;  // [tap][channel]; the last tap multiplies the newest input
  Activation activation;
  std::optional<Value> out_gate;
  Value out;  // may be `in`
  VectorId bias;
  int dilation = 1;  // the positions from one tap to the next
  // Added to the weights for this token's output: [part of the channels][tap], here with the newest input's first.
  std::optional<Value> token_weights;

  int earlier_inputs() const { return (taps - 1) * dilation; }
};

// Gated DeltaNet, or with a gate for each key feature, Kimi delta attention (KDA).
// Each value head of a sequence owns a matrix S[key feature][value feature], zero at first. For each token:
//   S = decay * S;  S += k (sigmoid(beta) (v - S'k))';  out = S'q / sqrt(head_width)
// where q and k are those of key head (value head mod key heads), divided by sqrt(sum of squares + 1e-6), and
//   decay = exp(rate * softplus(gate + gate_bias)), or with a floor, exp(floor * sigmoid(-rate * (gate + gate_bias))).
struct DeltaRule {
  int head_width = 0;
  Value queries;
  Value keys;
  Value values;
  Value beta;          // one for each value head
  Value gate;          // one for each value head, or for each key feature of each value head
  VectorId gate_bias;  // as many as `gate`
  VectorId rates;      // one for each value head
  std::optional<float> floor;
  Value out;
  bool grouped_heads = false;  // the key head is value head / (value heads / key heads) instead, as in GQA
};

// Mamba-2's selective scan. Each head of a sequence owns a matrix S[state feature][value feature], zero at first. For
// each token, with d = softplus(step + step_bias):
//   S = exp(d * rate) * S + b (d v)';  out = (S'c + skip * v) * silu(gate)
// where b and c are those of group (head / (heads / groups)).
struct SelectiveScan {
  int state_width = 0;
  Value values;
  Value b;  // `state_width` for each group, as is the next
  Value c;
  Value step;  // one for each head, as are the next three
  VectorId step_bias;
  VectorId rates;
  VectorId skip;
  Value gate;  // as wide as `values`
  Value out;   // none of the inputs
};

// How a token's experts and their weights follow from the router's output.
struct Routing {
  enum Scores { kSoftmax, kSigmoid, kRootOfSoftplus };
  Scores scores = kSoftmax;
  VectorId choice_bias;     // added to the scores for the top-k selection only; ties go to the lower index
  int chosen = 0;           // experts for each token
  bool renormalize = true;  // divide the weights by max(their sum, least_total)
  float scale = 1;
  // Consecutive experts form `groups` equal groups, and only those of the best `chosen_groups` can be chosen, which
  // must be at least `chosen`. A group's merit is the sum of its `group_best` largest biased scores.
  int groups = 1;
  int chosen_groups = 1;
  int group_best = 2;              // at most a group's size
  bool chooses_by_logits = false;  // the selection looks at the router's output in place of the scores
  bool weights_input = false;      // a weight multiplies its expert's input, and not its result
  VectorId table;                  // [token][choice]: each token's experts, in place of a selection
  float least_total = 0x1p-14F;

  bool has_groups() const { return chosen_groups < groups; }
};

// One matrix for each expert: {columns, rows, experts}. Only the rows from `first_row` on are used, as many as the op
// needs, so that gate and up may share a tensor.
struct ExpertMatrices {
  Tensor weights;
  int first_row = 0;
  VectorId scales;  // one for each expert; multiplies the product
  Activation activation;
  VectorId biases;  // [expert][row], for all the tensor's rows
  std::optional<Rotation> rotation;

  Tensor of(int expert, int rows) const { return weights.slice_rows(expert * weights.shape[1] + first_row, rows); }
  int64_t first_bias(int expert) const { return expert * weights.shape[1] + first_row; }
};

// A mixture of experts (MoE): out = the sum over chosen experts of weight * down(gate(x) * up(x)), with x = norm(in);
// or that added to `out`.
struct Experts {
  Value in;
  std::optional<Norm> norm;
  Value router;  // one number for each expert
  Routing routing;
  ExpertMatrices gate;
  ExpertMatrices up;
  ExpertMatrices down;
  bool add = false;
  Value out;          // may be `in`
  bool gated = true;  // if not, `gate` is left empty and an expert is down(up(x))

  int hidden() const { return static_cast<int>(down.weights.columns()); }
};

using Op = std::variant<Embed, Linear, Elementwise, Blend, StoreKv, Attention, CausalConv1d, DeltaRule, Experts,
                        SelectiveScan, EmbedNgrams, MixStreams, Similarity, PoolBlocks, Indexer, Splice>;

}  // namespace quern
