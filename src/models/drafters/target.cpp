#include "models/drafters/target.h"

#include <algorithm>
#include <utility>

#include "base/bits.h"
#include "base/error.h"
#include "models/blocks/ends.h"

namespace quern::models {
namespace {

constexpr std::string_view kTokenMap = "d2t";
// Far more than any drafter reads, and few enough that their widths together fit in an int.
constexpr int kMaxGatheredLayers = 64;

bool writes(const Op& op, Value value) {
  return std::ranges::count(traits_of(op).writes, value.buffer, &Value::buffer) > 0;
}

}  // namespace

Target::Target(const gguf::File& drafter_file, Program& program)
    : file_(drafter_file),
      program_(program),
      head_(std::move(program.ops.back())),
      layer_starts_(program.layer_starts),
      model_ops_(program.ops.size() - 1),
      after_gathering_(model_ops_) {
  program.ops.pop_back();
  size_t final_norm = model_ops_ - 1;
  while (final_norm > 0 && !writes(program.ops[final_norm], program.embedding)) --final_norm;
  layer_starts_.push_back(final_norm);
}

// A layer's first op reads the residual stream, after any earlier states of it. Of several streams, drafters take the
// mean.
Op Target::copy_input_of(size_t layer, Value out) const {
  for (size_t op = layer_starts_[layer]; op-- > 0;) {
    const auto* mix = std::get_if<MixStreams>(&program_.ops[op]);
    if (mix != nullptr && mix->out.width > width())
      return MixStreams{.streams = mix->out.width / width(), .in = mix->out, .out = out};
  }
  std::vector<Value> reads = traits_of(program_.ops[layer_starts_[layer]]).reads;
  std::erase_if(reads, [&](Value value) { return value.width != width(); });
  if (reads.empty()) fail("it reads the input of layer {}, which the family {} does not show", layer, program_.family);
  return Elementwise{.in = reads.back(), .out = out};
}

// Moves the ops from `first` on into the model's, ahead of op `to`. If that op begins a layer, they now do.
void Target::move_ops(size_t first, size_t to) {
  const size_t count = program_.ops.size() - first;
  std::rotate(program_.ops.begin() + to, program_.ops.begin() + first, program_.ops.end());
  for (size_t& start : layer_starts_) start += start > to ? count : 0;
  model_ops_ += count;
}

Value Target::gather_layer_inputs(const Builder& drafter) {
  constexpr std::string_view kKey = "target_layers";
  const Keys& keys = drafter.keys();
  const std::string name = fmt::format("{}.{}", *file_.metadata().text("general.architecture"), kKey);
  const std::vector<int64_t> layers = file_.metadata().integers(name).value_or(std::vector<int64_t>());
  const int64_t last = std::ssize(layer_starts_) - 1;
  if (layers.empty() || std::ssize(layers) > kMaxGatheredLayers)
    keys.reject(kKey, "it must list a few of the model's layers");
  if (std::ranges::min(layers) < 0 || std::ranges::max(layers) > last)
    keys.reject(kKey, fmt::format("the model has {} layers; the drafter is for another", last));

  const Value all = drafter.value(width() * static_cast<int>(layers.size()));
  for (int i = 0; i < std::ssize(layers); ++i) {
    program_.ops.push_back(copy_input_of(layers[i], all.slice(i * width(), width())));
    move_ops(model_ops_, layer_starts_[layers[i]]);
  }
  const int64_t deepest = std::ranges::max(layers);
  after_gathering_ = layer_starts_[deepest] + std::ranges::count(layers, deepest);
  return all;
}

Embed Target::model_embedding(Value out, float scale) const {
  const auto* first = std::get_if<Embed>(&program_.ops.front());
  if (first == nullptr || first->table.columns() != out.width) {
    fail("it is {} features wide and uses the model's embedding table, but the model is {} wide", out.width, width());
  }
  return {.table = first->table, .scale = scale, .out = out, .rotation = first->rotation};
}

Embed Target::embedding(const Builder& drafter, Value out, float scale) const {
  if (!drafter.has("token_embd.weight")) return model_embedding(out, scale);
  const int rows = std::max(drafter.rows("token_embd"), program_.vocabulary());
  return {.table = drafter.matrix("token_embd", out.width, rows), .scale = scale, .out = out};
}

Token Target::mask_token() const {
  constexpr std::string_view kKey = "tokenizer.ggml.mask_token_id";
  const int64_t token = file_.metadata().integer(kKey).value_or(-1);
  if (token < 0 || token >= program_.vocabulary())
    fail("key {} must be one of the model's {} tokens", kKey, program_.vocabulary());
  return static_cast<Token>(token);
}

// The ops so far run as early as they can, so that a prompt still skips what follows the last cache.
TrainedDrafter& Target::begin_draft_ops() {
  move_ops(model_ops_, after_gathering_);
  program_.drafter = TrainedDrafter{.first_op = program_.ops.size()};
  return *program_.drafter;
}

std::vector<Token> Target::read_token_map() const {
  const Tensor* map = file_.find(kTokenMap);
  if (map == nullptr) return {};
  if (type_info(map->type).name != "I64" || map->rows() != 1 || map->columns() > program_.vocabulary())
    fail("tensor {} must be a list of at most {} I64 numbers", kTokenMap, program_.vocabulary());
  std::vector<Token> tokens;
  for (int64_t i = 0; i < map->columns(); ++i) {
    const auto token = read_as<int64_t>(map->data + i * sizeof(int64_t));
    if (token < 0 || token >= program_.vocabulary())
      fail("tensor {} holds token {}, but the model has {} tokens", kTokenMap, token, program_.vocabulary());
    tokens.push_back(static_cast<Token>(token));
  }
  return tokens;
}

void Target::add_head(const Builder& drafter, Value x) {
  const Norm norm = drafter.rms_norm("output_norm");
  std::vector<Token> tokens = read_token_map();
  if (tokens.empty() && !drafter.has("output.weight")) {
    if (x.width != width())
      fail("it is {} features wide and uses the model's head, but the model is {} wide", x.width, width());
    return drafter.add(Elementwise{.in = x, .norm = norm, .out = program_.embedding});
  }
  const int rows = tokens.empty() ? drafter.rows("output") : static_cast<int>(tokens.size());
  const Product whole = drafter.product("output", x.width, rows, read_logit_cap(drafter));
  const Product product = drafter.rows_of(whole, 0, std::min(rows, program_.vocabulary()));
  Linear head = {x, norm};
  program_.drafter->logits = drafter.project(head, drafter.scaled(product, drafter.keys().factor("logit_scale", 1)));
  program_.drafter->tokens = std::move(tokens);
  drafter.add(std::move(head));
}

void Target::finish(const Builder& drafter) {
  program_.ops.push_back(std::move(head_));
  program_.layer_starts.assign(layer_starts_.begin(), layer_starts_.end() - 1);
  for (const Tensor& tensor : file_.tensors()) {
    // The last two serve engines that round activations, and those that narrow a head down by clusters of tokens.
    const bool harmless =
        tensor.name == kTokenMap || tensor.name.ends_with(".input_scale") || tensor.name.starts_with("masked_embd_");
    if (!harmless && !drafter.has_used(tensor))
      fail("it has the tensor {}, and so is of a variant that Quern does not know", tensor.name);
  }
}

}  // namespace quern::models
