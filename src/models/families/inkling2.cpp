// Inkling 2: attention over the residual stream, which starts afresh in each block of layers, and experts in every
// layer. The looped form runs its middle layers several times, and each pass has caches of its own.
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/inkling_attention.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

constexpr Norm kPlainNorm = {.epsilon = 1e-6F};
constexpr Range kPasses = {1, 64};
// A layer's inputs, in the order of the rows of its queries.
constexpr std::array<std::string_view, 4> kInputs = {"q", "k", "v", "ffn"};
constexpr int kFfnInput = 3;

// The sums of the finished blocks of layers, and last the running one.
using Residuals = std::vector<Value>;

int read_block_layers(const Builder& model) { return model.keys().size("attn_res.block_size", kCount); }

// The normed residuals, weighted by one of the `rows` queries in the tensor `name`.
Value blend(const Builder& layer, const Residuals& residuals, std::string_view name, int row = 0, int rows = 1) {
  const int width = layer.width();
  const std::vector<float> all = layer.floats(name, {width, rows});
  std::vector<float> query(all.begin() + row * width, all.begin() + (row + 1) * width);
  for (float& number : query) number *= inverse_root(width);
  Norm norm = kPlainNorm;
  norm.weight = layer.add_vector(name, std::move(query));
  const Value out = layer.value(width);
  layer.add(Blend{residuals, norm, out, /*averages_normed=*/true});
  return out;
}

// In a later pass, an input x gets a message m from the `previous` one: x - tanh(forget a) x + tanh(gain a) m, where
// a = down [norm(x); norm(m)].
Value with_message(const Builder& layer, Value x, const Residuals& previous, int input) {
  if (previous.empty()) return x;
  const Value message = blend(layer, previous, "loop_msg_query.weight", input, kInputs.size());
  const Value both = layer.value(2 * x.width);
  layer.add(Elementwise{.in = x, .norm = kPlainNorm, .out = both.slice(0, x.width)});
  layer.add(Elementwise{.in = message, .norm = kPlainNorm, .out = both.slice(x.width, x.width)});

  const std::string name = fmt::format("loop_{}_ctrl_", kInputs[input]);
  Linear gates = {layer.linear(both, {}, name + "down", layer.keys().size("loop.gate_rank", kHeadWidth))};
  const auto project = [&](const char* part, float sign) {
    const Product product = layer.product(name + part, gates.in.width, x.width, {Activation::kSoftCap, 1});
    return layer.project(gates, layer.scaled(product, sign));
  };
  const Value forget = project("forget", -1);
  const Value gain = project("gain", 1);
  layer.add(std::move(gates));
  const Value out = layer.value(x.width);
  layer.add(Elementwise{.in = x, .gate = forget, .plus = x, .out = out});
  layer.add(Elementwise{.in = message, .gate = gain, .plus = out, .out = out});
  return out;
}

// A global layer blends and norms the inputs of its queries, keys and values apart. Messages also set them apart.
std::vector<Branch> attention_inputs(const Builder& layer, const Residuals& residuals, const Residuals& previous) {
  const bool global = !is_windowed(layer);
  const int blends = global ? kFfnInput : 1;
  std::vector<Branch> inputs;
  Value x = residuals.back();
  for (int input = 0; input < (previous.empty() ? blends : kFfnInput); ++input) {
    if (layer.index() > 0 && input < blends) x = blend(layer, residuals, "attn_res_query.weight", input, blends);
    inputs.push_back({with_message(layer, x, previous, input),
                      layer.rms_norm(global ? fmt::format("attn_{}_inp_norm", kInputs[input]) : "attn_norm")});
  }
  return inputs;
}

void add_layer(const Builder& layer, Residuals& residuals, const Residuals& previous) {
  const auto add = [&](Value result) {
    layer.add(Elementwise{.in = result, .plus = residuals.back(), .out = residuals.back()});
  };
  const Value attended = inkling_attention(layer, attention_inputs(layer, residuals, previous));
  if (layer.index() % read_block_layers(layer) == 0) {
    residuals.push_back(attended);
  } else {
    add(attended);
  }

  const Value in = with_message(layer, blend(layer, residuals, "ffn_res_query.weight"), previous, kFfnInput);
  const MoeStyle style = {
      .default_scores = Routing::kSigmoid, .gating = read_situ_gating(layer.keys()), .adjust = renormalize_tiny_scores};
  const Value result = mixture(layer, read_moe_config(layer, style), {in, layer.rms_norm("ffn_norm")});
  add_residual_convolution(layer, result, "ffn_post_conv");
  add(result);
}

Residuals add_layers(const Builder& model, int first, int end, Residuals residuals, const Residuals& previous = {}) {
  for (int index = first; index < end; ++index) add_layer(model.layer(index), residuals, previous);
  return residuals;
}

Residuals embed_normed(const Builder& model) {
  const Value x = embed(model);
  model.add(Elementwise{.in = x, .norm = model.rms_norm("token_embd_norm"), .out = x});
  return {x};
}

void finish(const Builder& model, const Residuals& residuals) {
  add_head(model, blend(model, residuals, "output_res_query.weight"), model.rms_norm("output_norm"),
           read_logit_cap(model));
}

void build(const Builder& model) { finish(model, add_layers(model, 0, model.layers(), embed_normed(model))); }

// The loop is made of whole blocks, so no pass changes the residuals that the next one starts from.
int read_loop_bound(const Builder& model, std::string_view key, int lowest) {
  const int layer = model.keys().size(key, {lowest, model.layers()});
  const int block = read_block_layers(model);
  if (layer % block != 0) model.keys().reject(key, fmt::format("it must lie between blocks of {} layers", block));
  return layer;
}

void ignore_messages(const Builder& layer) {
  layer.keys().size("loop.gate_rank", kHeadWidth);
  layer.ignore("loop_msg_query");
  for (const std::string_view input : kInputs) {
    for (const char* part : {"down", "forget", "gain"}) layer.ignore(fmt::format("loop_{}_ctrl_{}", input, part));
  }
}

void build_looped(const Builder& model) {
  const int first = read_loop_bound(model, "loop.start", 1);
  const int end = read_loop_bound(model, "loop.end", first + 1);
  const int passes = model.keys().size("loop.count", kPasses);
  // A model that was trained with several numbers of passes may also have just one.
  if (!model.keys().flag("loop.varying", false) && passes == 1)
    model.keys().reject("loop.count", "a loop of a fixed length has at least 2 passes");
  for (int index = first; index < end && passes == 1; ++index) ignore_messages(model.layer(index));

  const Residuals before = add_layers(model, 0, first, embed_normed(model));
  Residuals residuals = before;
  for (int pass = 0; pass < passes; ++pass)
    residuals = add_layers(model, first, end, before, {residuals.begin() + std::ssize(before), residuals.end()});
  finish(model, add_layers(model, end, model.layers(), residuals));
}

}  // namespace

const Family kInkling2 = {"inkling2", build};
const Family kInkling2Loop = {"inkling2_loop", build_looped};

}  // namespace quern::models
