#include "models/vision/towers.h"

#include <cmath>

#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/rope.h"

namespace quern::models {
namespace {

// Returns the residual stream.
Value embed_patches(const Builder& tower, const VisionModel& vision) {
  Program& program = tower.program();
  const int side = vision.patch_side;
  const int pixels = pictures::kColors * side * side;
  program.encoder_tokens = 1;
  program.input = tower.value(pixels + tower.width());
  const Value x = tower.value(tower.width());
  tower.add(Elementwise{.in = program.input->slice(pixels, x.width), .out = x});
  // Qwen's kernel spans two frames of a video, and a picture is both.
  VectorId bias = tower.vector_if_present("patch_embd.bias", x.width);
  for (const std::string_view name : {"patch_embd.weight", "patch_embd.weight.1"}) {
    if (name.ends_with('1') && !tower.has(name)) break;
    Tensor kernel = tower.tensor(name, {side, side, pictures::kColors, x.width});
    kernel.shape = {pixels, x.width, 1, 1};
    const Product product = {.weight = kernel, .bias = std::exchange(bias, {})};
    tower.add(Linear{.in = program.input->slice(0, pixels), .projections = {{product, {}, 0, true, x}}});
  }
  return x;
}

void add_ending(const Builder& tower, Value x, const std::optional<Norm>& norm) {
  Program& program = tower.program();
  tower.add(Elementwise{.in = x, .norm = norm, .out = program.embedding.slice(0, x.width)});
  program.logits = tower.value(1);
  tower.add(Elementwise{.in = program.embedding.slice(0, 1), .out = program.logits});  // a head, which never runs
}

// Half of a head's pairs turn along each axis, at the same frequencies.
int add_grid_rope(const Builder& tower, int head_width, float base, Rope::Axis first, Rope::Axis second) {
  if (head_width % 4 != 0) fail("the vision encoder's heads have {} features, which is no multiple of 4", head_width);
  Rope rope = read_plain_rope(tower, Rope::Pairing::kNeox, head_width / 2, base);
  const std::vector<double> turns = rope.turns_per_position;
  rope.turns_per_position.insert(rope.turns_per_position.end(), turns.begin(), turns.end());
  rope.axes.resize(turns.size(), first);
  rope.axes.resize(2 * turns.size(), second);
  return add_rope(tower, std::move(rope));
}

void add_siglip_network(const Builder& layer, Value x, Activation activation) {
  // Old files of Gemma 3 and SmolVLM have the two names the other way round.
  const bool swapped = layer.rows("ffn_up") == x.width && layer.rows("ffn_down") != x.width;
  const std::string_view up = swapped ? "ffn_down" : "ffn_up";
  Linear linear = {x, layer.layer_norm("ln2")};
  const Value hidden = layer.project(linear, layer.product(up, x.width, layer.rows(up), activation));
  layer.add(std::move(linear));
  layer.add_linear(hidden, swapped ? "ffn_up" : "ffn_down", x);
}

// Gemma 4 pairs the features within each half of a head. With the middle quarters swapped, they pair as NeoX's do.
int with_quarters_swapped(int index, int head_width) {
  const int quarter = head_width / 4;
  const int which = index % head_width / quarter;
  return index + (which == 1 ? quarter : which == 2 ? -quarter : 0);
}

class Gemma4Layer {
 public:
  Gemma4Layer(Builder layer, VisionModel& vision) : layer_(std::move(layer)), vision_(vision) {}

  void add(Value x) const {
    Heads heads = read_heads(layer_);
    const int width = heads.cache.key_width;
    heads.scale = 1;
    heads.set_rope(add_grid_rope(layer_, width, 100, Rope::kColumn, Rope::kRow));
    heads.query_transform.norm = head_norm("attn_q_norm.weight", width);
    heads.key_transform.norm = head_norm("attn_k_norm.weight", width);
    heads.value_transform.norm = Norm{.epsilon = layer_.epsilon()};
    const Value in = normed(x, "ln1");
    const Qkv qkv = {clipped(in, "attn_q", heads.query_width(), width), clipped(in, "attn_k", heads.key_width(), width),
                     clipped(in, "attn_v", heads.value_width())};
    add_normed(layer_, clipped(attend(layer_, heads, qkv), "attn_out", x.width), "attn_post_norm", x);

    const Value fed = normed(x, "ln2");
    const Value gate = clipped(fed, "ffn_gate", layer_.rows("ffn_gate"));
    const Value hidden = clipped(fed, "ffn_up", gate.width);
    layer_.add(Elementwise{.in = hidden, .gate = gate, .gate_activation = {Activation::kGelu}, .out = hidden});
    add_normed(layer_, clipped(hidden, "ffn_down", x.width), "ffn_post_norm", x, layer_.scalar("out_scale.weight"));
  }

 private:
  Value normed(Value x, std::string_view name) const {
    const Value out = layer_.value(x.width);
    layer_.add(Elementwise{.in = x, .norm = layer_.rms_norm(name), .out = out});
    return out;
  }

  Norm head_norm(std::string_view name, int width) const {
    const std::vector<float> stored = layer_.floats(name, {width});
    std::vector<float> weights(width);
    for (int i = 0; i < width; ++i) weights[i] = stored[with_quarters_swapped(i, width)];
    return {.weight = layer_.add_vector(name, std::move(weights)), .epsilon = layer_.epsilon()};
  }

  // `side` names the tensors of the bounds, if there are any.
  Value within_bounds(Value in, const std::string& side) const {
    if (!layer_.has(side + "_min")) return in;
    const Bounds bounds = {layer_.floats(side + "_min", {1})[0], layer_.floats(side + "_max", {1})[0]};
    if (!std::islessequal(bounds.low, bounds.high)) fail("the tensors {0}_min and {0}_max are no range", side);
    const Value out = layer_.value(in.width);
    layer_.add(Elementwise{.in = in, .out = out, .bounds = bounds});
    return out;
  }

  // A matmul whose input and output are clamped. `head_width` is given if RoPE will turn the output.
  Value clipped(Value in, const std::string& name, int rows, int head_width = 0) const {
    Product product = {layer_.matrix(name, in.width, rows)};
    if (head_width > 0) {
      Tensor& weight = product.weight;
      std::vector<uint8_t>& bytes = vision_.rearranged.emplace_back(weight.bytes());
      for (int row = 0; row < rows; ++row) {
        std::copy_n(weight.row(with_quarters_swapped(row, head_width)), weight.row_bytes(),
                    &bytes[row * weight.row_bytes()]);
      }
      weight = {weight.name, weight.type, weight.shape, bytes.data()};
    }
    Linear linear = {within_bounds(in, name + ".input")};
    const Value out = layer_.project(linear, std::move(product));
    layer_.add(std::move(linear));
    return within_bounds(out, name + ".output");
  }

  Builder layer_;
  VisionModel& vision_;
};

}  // namespace

std::vector<int> deep_layers_of(const Builder& tower) {
  std::vector<int> layers;
  for (int index = 0; index < tower.layers(); ++index) {
    if (tower.has(fmt::format("deepstack.{}.norm.weight", index))) layers.push_back(index);
  }
  return layers;
}

void build_siglip_tower(const Builder& tower, VisionModel& vision, Activation activation, bool has_rope) {
  const std::vector<int> taps = deep_layers_of(tower);
  vision.deep_layers = std::ssize(taps);
  const Value x = embed_patches(tower, vision);
  const Value states = tower.program().embedding = tower.value((1 + vision.deep_layers) * x.width);
  for (int index = 0, tapped = 0; index < tower.layers(); ++index) {
    const Builder layer = tower.layer(index);
    Heads heads = read_heads(layer);
    if (has_rope) heads.set_rope(add_grid_rope(tower, heads.cache.key_width, 1e4, Rope::kRow, Rope::kColumn));
    layer.add_linear(self_attention(layer, heads, x, layer.layer_norm("ln1")), "attn_out", x);
    add_siglip_network(layer, x, activation);
    if (std::ranges::count(taps, index) > 0)
      layer.add(Elementwise{.in = x, .out = states.slice(++tapped * x.width, x.width)});
  }
  add_ending(tower, x, tower.layer_norm("post_ln"));
}

void build_gemma4_tower(const Builder& tower, VisionModel& vision) {
  const Value x = embed_patches(tower, vision);
  tower.program().embedding = tower.value(x.width);
  for (int index = 0; index < tower.layers(); ++index) Gemma4Layer(tower.layer(index), vision).add(x);
  add_ending(tower, x, std::nullopt);
}

}  // namespace quern::models
