#include "base/error.h"
#include "convert/families.h"

namespace quern::convert {
namespace {

void check_variant(const Json& config) {
  const Json activation = config["activation_function"];
  if (activation && activation.text() != "gelu_new" && activation.text() != "gelu_pytorch_tanh") {
    activation.reject("is supported only as \"gelu_new\"");
  }
  config["scale_attn_weights"].require_flag(true);
  config["scale_attn_by_inverse_layer_idx"].require_flag(false);
}

}  // namespace

void plan_gpt2(const Json& config, Plan& plan) {
  check_variant(config);
  const int64_t layers = config["n_layer"].count();
  const int64_t width = config["n_embd"].count();
  const int64_t heads = config["n_head"].count();
  const int64_t ffn = config["n_inner"].count_or(4 * width);
  const int64_t context = config["n_positions"].count();
  if (width % heads != 0) config["n_head"].reject("must divide n_embd");
  plan.set_count("block_count", layers);
  plan.set_count("context_length", context);
  plan.set_count("embedding_length", width);
  plan.set_count("feed_forward_length", ffn);
  plan.set_count("attention.head_count", heads);
  plan.set("attention.layer_norm_epsilon", config["layer_norm_epsilon"].positive_or(1e-5F));

  const auto add_norm = [&](const std::string& name, const std::string& source) {
    plan.add_vector(name + ".weight", source + ".weight", width);
    plan.add_vector(name + ".bias", source + ".bias", width);
  };
  const auto add_conv1d = [&](const std::string& name, const std::string& source, int64_t inputs, int64_t outputs) {
    plan.add_linear(name, source, inputs, outputs, /*bias=*/true, {.transposed = true});
  };
  const std::string model = plan.model();
  plan.add_embeddings(model + "wte.weight", width, config["vocab_size"].count(),
                      config["tie_word_embeddings"].flag_or(true));
  plan.add_matrix("position_embd.weight", model + "wpe.weight", width, context, {.keep_f32 = true});
  for (int64_t layer = 0; layer < layers; ++layer) {
    const std::string to = fmt::format("blk.{}.", layer);
    const std::string from = fmt::format("{}h.{}.", model, layer);
    add_norm(to + "attn_norm", from + "ln_1");
    add_conv1d(to + "attn_qkv", from + "attn.c_attn", width, 3 * width);
    add_conv1d(to + "attn_output", from + "attn.c_proj", width, width);
    add_norm(to + "ffn_norm", from + "ln_2");
    add_conv1d(to + "ffn_up", from + "mlp.c_fc", width, ffn);
    add_conv1d(to + "ffn_down", from + "mlp.c_proj", ffn, width);
  }
  add_norm("output_norm", model + "ln_f");
  // Older checkpoints store the causal mask.
  plan.ignore_ending(".attn.bias");
  plan.ignore_ending(".attn.masked_bias");
}

}  // namespace quern::convert
