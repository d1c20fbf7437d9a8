// Grouped-query attention (GQA).
#pragma once

#include "models/builder.h"

namespace quern::models {

// One layer's attention, apart from its matrices.
struct Heads {
  int count = 0;
  KvCache cache;
  HeadTransform query_transform;
  HeadTransform key_transform;
  HeadTransform value_transform;
  float scale = 1;
  // As in the op Attention.
  Attention::Mask mask;
  std::optional<PositionScale> position_scale;
  float score_cap = 0;
  VectorId sinks;
  std::optional<Selection> selection;

  // Only `self_attention` applies the rest.
  Activation clamp;                      // of the queries, keys and values
  std::optional<Norm> all_queries_norm;  // one norm across all heads
  std::optional<Norm> all_keys_norm;
  std::optional<Activation>
      gate;  // the result is multiplied by this of `attn_gate`, head by head or feature by feature

  int query_width() const { return count * cache.key_width; }
  int key_width() const { return cache.heads * cache.key_width; }
  int value_width() const { return cache.heads * cache.value_width; }
  int out_width() const { return count * cache.value_width; }

  void set_rope(int rope) { query_transform.rope = key_transform.rope = rope; }
};

struct Qkv {
  Value queries;
  Value keys;
  Value values;
};

float inverse_root(int width);

// The key `attention.scale`, by which scores are multiplied.
float read_score_scale(const Builder& layer, float fallback);

// The layer's counts, widths and scale. `suffix` picks other keys for the widths, as `_swa` does.
Heads read_heads(const Builder& layer, std::string_view suffix = "");
void read_qk_norms(const Builder& layer, Heads& heads);
// Queries that grow with their position, by `attention.temperature_scale` and `attention.temperature_length`.
std::optional<PositionScale> read_position_scale(const Builder& layer, PositionScale defaults);
// Whether the layer uses sliding-window attention, in which case it sets Program::window.
// `attention.sliding_window_pattern` holds a flag for each layer, or the period of the global layers; 0 means that none
// is global. A period's global layer is its last, or with `first_is_global` its first.
bool is_windowed(const Builder& layer, int default_distance = 0, int default_window = 0, bool first_is_global = false);

// Stores keys and values in a new cache, and returns its index.
int store_kv(const Builder& layer, const Heads& heads, Value keys, Value values);
// An op that has yet to be added.
Attention attention_op(const Builder& layer, const Heads& heads, Value queries, int cache);
// Adds it, and returns the outputs of all heads, side by side.
Value attend(const Builder& layer, const Heads& heads, Value queries, int cache);
Value attend(const Builder& layer, const Heads& heads, const Qkv& qkv);
// The same from norm(x), through three matrices or one fused `attn_qkv`.
Value self_attention(const Builder& layer, const Heads& heads, Value x, std::optional<Norm> norm);

// Multiplies each head's part of `in` by that head's rows of `all`. The product goes to the start of its part of `out`.
void add_per_head(const Builder& layer, const Product& all, int heads, Value in, Value out);

}  // namespace quern::models
