#include "convert/latent_attention.h"

namespace quern::convert {
namespace {

// The key half is transposed, so that it takes a query to the latent space and no key need ever be expanded.
void add_latent_halves(const Layer& layer, const Mla& mla, Plan& plan) {
  const int64_t head_rows = mla.own_key + mla.value;
  const StoredTensor& stored = plan.take(layer.from + "kv_b_proj.weight", {mla.heads * head_rows, mla.rank});
  std::vector<Slice> keys;
  std::vector<Slice> values;
  for (int64_t head = 0; head < mla.heads; ++head) {
    const int64_t first = head * head_rows * mla.rank;
    keys.push_back({.stored = &stored,
                    .columns = mla.own_key,
                    .rows = mla.rank,
                    .first = first,
                    .row_step = 1,
                    .column_step = mla.rank});
    values.push_back(
        {.stored = &stored, .columns = mla.rank, .rows = mla.value, .first = first + mla.own_key * mla.rank});
  }
  plan.add_stack(layer.to + "attn_k_b.weight", std::move(keys));
  plan.add_stack(layer.to + "attn_v_b.weight", std::move(values));
}

}  // namespace

// GGUF describes it as attention with one key head, which is the latent vector.
Mla plan_mla(const Json& config, Plan& plan) {
  config["attention_bias"].require_flag(false);
  const Mla mla = {config["num_attention_heads"].count(), config["q_lora_rank"].count_or(0),
                   config["kv_lora_rank"].count(),        config["qk_nope_head_dim"].count(),
                   config["qk_rope_head_dim"].count(),    config["v_head_dim"].count()};
  plan.set_count("attention.head_count", mla.heads);
  if (mla.query_rank > 0) plan.set_count("attention.q_lora_rank", mla.query_rank);
  plan.set_count("attention.kv_lora_rank", mla.rank);
  plan.set_count("attention.key_length", mla.rank + mla.shared_key);
  plan.set_count("attention.value_length", mla.rank);
  plan.set_count("attention.key_length_mla", mla.own_key + mla.shared_key);
  plan.set_count("attention.value_length_mla", mla.value);
  plan.set_count("rope.dimension_count", mla.shared_key);
  return mla;
}

void add_mla(const Layer& layer, const Mla& mla, bool gated, Plan& plan) {
  const int64_t queries = mla.heads * (mla.own_key + mla.shared_key);
  if (mla.query_rank > 0) {
    add_projection(layer, "attn_q_a", "q_a_proj", layer.width, mla.query_rank, plan);
    add_norm(layer, "attn_q_a_norm", "q_a_layernorm", mla.query_rank, plan);
    add_projection(layer, "attn_q_b", "q_b_proj", mla.query_rank, queries, plan);
  } else {
    add_projection(layer, "attn_q", "q_proj", layer.width, queries, plan);
  }
  add_projection(layer, "attn_kv_a_mqa", "kv_a_proj_with_mqa", layer.width, mla.rank + mla.shared_key, plan);
  add_norm(layer, "attn_kv_a_norm", "kv_a_layernorm", mla.rank, plan);
  add_latent_halves(layer, mla, plan);
  if (gated) add_projection(layer, "attn_gate", "g_proj", layer.width, mla.heads * mla.value, plan);
  add_projection(layer, "attn_output", "o_proj", mla.heads * mla.value, layer.width, plan);
}

}  // namespace quern::convert
