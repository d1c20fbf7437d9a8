// The operations that models are made of. They are coarse, and what may be fused is declared as one op.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "formats/tensor.h"
#include "program/activation.h"

namespace quern {

// Activations: `width` floats for each token of a step, whichever sequence it belongs to.
struct Value {
  int buffer = -1;
  int width = 0;
  int offset = 0;  // where in the buffer's rows the floats start

  Value slice(int first, int count) const { return {buffer, count, offset + first}; }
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

// out = scale * table[token] + positions[position]
struct Embed {
  Tensor table;
  int first_column = 0;  // `out` takes the table's columns from here on
  float scale = 1;
  std::optional<Tensor> positions;
  Value out;
  std::optional<Rotation> rotation;  // of the table's rows, which is undone: signs * T row. It reorders no heads
};

// A matmul with its epilogue: activation(scale * weight rotation(x) + bias)
struct Product {
  Tensor weight;
  float scale = 1;
  VectorId bias;
  Activation activation;
  std::optional<Rotation> rotation;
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

// out = scale * (norm(in) * gate_activation(gate) + plus). `out` may be any of the inputs.
struct Elementwise {
  Value in;
  std::optional<Norm> norm;
  int norm_width = 0;         // if not 0, each run of this many features is normalised alone
  std::optional<Value> gate;  // one number for each of as many equal parts of `in`: features, heads or the whole row
  Activation gate_activation;
  std::optional<Value> plus;
  float scale = 1;
  Value out;
};

// Attention over residuals, as in Kimi K3: out = the average of the candidates y, weighted by the softmax of their
// scores sum(norm(y)).
struct Blend {
  std::vector<Value> candidates;
  Norm norm;
  Value out;  // none of the candidates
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

  double at(int position) const;
};

// Grouped-query attention (GQA) over a paged KV cache. Query head h reads KV head h / (heads / KV heads).
struct Attention {
  // The last position that a query sees.
  enum class Reach {
    kItself,
    kBeforeItself,
    kSpanEnd,  // so the results depend on how a sequence is cut into spans
  };
  // The positions that a query sees. One that sees none gives zeros.
  struct Mask {
    Reach reach = Reach::kItself;
    int first_position = 0;
    int window = 0;        // if not 0, a query at p sees nothing before p - window + 1, in any kind of cache
    bool chunked = false;  // a window begins at the last multiple of its length, and does not slide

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
  enum Scores { kSoftmax, kSigmoid };
  Scores scores = kSoftmax;
  VectorId choice_bias;     // added to the scores for the top-k selection only; ties go to the lower index
  int chosen = 0;           // experts for each token
  bool renormalize = true;  // divide the weights by max(their sum, 2^-14)
  float scale = 1;
  // Consecutive experts form `groups` equal groups, and only those of the best `chosen_groups` can be chosen, which
  // must be at least `chosen`. A group's merit is the sum of its `group_best` largest biased scores.
  int groups = 1;
  int chosen_groups = 1;
  int group_best = 2;              // at most a group's size
  bool chooses_by_logits = false;  // the selection looks at the router's output in place of the scores
  bool weights_input = false;      // a weight multiplies its expert's input, and not its result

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
                        SelectiveScan>;

}  // namespace quern
