#include "models/builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/bits.h"
#include "base/error.h"

namespace quern::models {
namespace {

std::string with(std::string_view name, std::string_view suffix) { return fmt::format("{}.{}", name, suffix); }

template <class Sizes>
Shape without_ones(const Sizes& sizes) {
  Shape shape = {1, 1, 1, 1};
  std::ranges::copy_if(sizes, shape.begin(), [](int64_t size) { return size != 1; });
  return shape;
}

[[noreturn]] void fail_shape(const Tensor& tensor, const Shape& wanted) {
  fail("tensor {} has the shape {}, but the model's keys call for {}", tensor.name, to_string(tensor.shape),
       to_string(wanted));
}

float read_epsilon(const Keys& keys, std::optional<float> fallback) {
  const bool centered = keys.has("attention.layer_norm_epsilon") && !keys.has("attention.layer_norm_rms_epsilon");
  const std::string_view key = centered ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
  const float epsilon = keys.real(key, fallback);
  if (epsilon < 0 || epsilon >= 1) keys.reject(key, "it must be at least 0 and below 1");
  return epsilon;
}

}  // namespace

Builder::Builder(const gguf::File& file, const Keys& keys, Program& program, std::optional<float> default_epsilon,
                 std::optional<int> vocabulary)
    : file_(&file),
      keys_(&keys),
      program_(&program),
      rotations_(std::make_shared<Rotations>(file)),
      layers_(keys.size("block_count", kCount)),
      width_(keys.size("embedding_length", kWidth)),
      token_rows_(vocabulary ? *vocabulary : rows("token_embd")),
      vocabulary_(vocabulary ? *vocabulary : read_vocabulary()),
      epsilon_(read_epsilon(keys, default_epsilon)) {
  // A model that ran without its last layers would give nonsense.
  if (layer(layers_).has("attn_norm.weight")) {
    keys.reject("block_count", fmt::format("the file also has the tensors of blk.{}", layers_));
  }
  // block_count includes the MTP layers, which are not part of the main forward pass.
  layers_ -= keys.size("nextn_predict_layers", {0, layers_ - 1}, 0);
}

int Builder::read_vocabulary() const {
  // Ollama's Gemma 3 files list an image token for which the table has no row.
  constexpr int64_t kTokensWithoutRow = 1;
  const int count = keys_->size("vocab_size_unpadded", {1, token_rows_}, token_rows_);
  const auto* tokens = file_->metadata().texts("tokenizer.ggml.tokens");
  if (tokens != nullptr && (std::ssize(*tokens) < count || std::ssize(*tokens) > count + kTokensWithoutRow)) {
    fail("tensor token_embd.weight has {} rows{}, but tokenizer.ggml.tokens lists {} tokens", count,
         count < token_rows_ ? " that are not padding" : "", tokens->size());
  }
  return count;
}

Builder Builder::layer(int index) const {
  Builder other = *this;
  other.index_ = index;
  return other;
}

Builder Builder::into(Program& other) const {
  Builder builder = model();
  builder.program_ = &other;
  return builder;
}

Builder Builder::within(std::string prefix) const {
  Builder builder = *this;
  builder.prefix_ = std::move(prefix);
  return builder;
}

int Builder::size(std::string_view key, Range range, std::optional<int> fallback) const {
  return keys_->layer_size(key, std::max(index_, 0), range, fallback);
}

std::string Builder::whole_name(std::string_view name) const {
  return index_ < 0 ? fmt::format("{}{}", prefix_, name) : fmt::format("{}blk.{}.{}", prefix_, index_, name);
}

bool Builder::has(std::string_view name) const { return file_->find(whole_name(name)) != nullptr; }

const Tensor& Builder::find_any_type(std::string_view name) const {
  const Tensor* found = file_->find(whole_name(name));
  if (found == nullptr) fail("the model file lacks the tensor {}", whole_name(name));
  used_->insert(found);
  return *found;
}

const Tensor& Builder::find(std::string_view name) const {
  const Tensor& found = find_any_type(name);
  const TypeInfo& type = type_info(found.type);
  if (type.decode == nullptr) fail("tensor {} has the type {}, which is not supported", found.name, type.name);
  return found;
}

Tensor Builder::tensor(std::string_view name, const Shape& shape) const {
  const Tensor& found = find(name);
  if (found.shape != shape) fail_shape(found, shape);
  return found;
}

std::vector<float> Builder::floats(std::string_view name, std::initializer_list<int64_t> sizes) const {
  const Tensor& found = find(name);
  if (without_ones(found.shape) != without_ones(sizes)) fail_shape(found, without_ones(sizes));
  std::vector<float> values(found.weights());
  decode_weights(found.type, found.data, values);
  return values;
}

std::vector<float> Builder::indices(std::string_view name, const Shape& shape, int end) const {
  const Tensor& found = find_any_type(name);
  const std::string_view type = type_info(found.type).name;
  if (type != "I32") fail("tensor {} has the type {}, but it must be I32", found.name, type);
  if (found.shape != shape) fail_shape(found, shape);
  std::vector<float> values(found.weights());
  for (size_t i = 0; i < values.size(); ++i) {
    const auto index = read_as<int32_t>(found.data + i * sizeof(int32_t));
    if (index < 0 || index >= end) fail("tensor {} holds {}; 0 to {} are allowed", found.name, index, end - 1);
    values[i] = static_cast<float>(index);
  }
  return values;
}

VectorId Builder::add_vector(std::string_view name, std::vector<float> values) const {
  program_->vectors.push_back({whole_name(name), std::move(values)});
  return static_cast<int>(program_->vectors.size()) - 1;
}

VectorId Builder::vector(std::string_view name, int size) const { return add_vector(name, floats(name, {size})); }

VectorId Builder::vector_if_present(std::string_view name, int size) const {
  return has(name) ? vector(name, size) : std::nullopt;
}

float Builder::scalar(std::string_view name) const {
  const float number = has(name) ? floats(name, {1})[0] : 1;
  if (!std::isfinite(number)) fail("the model file is damaged: tensor {} is NaN or infinite", whole_name(name));
  return number;
}

Tensor Builder::matrix(std::string_view name, int columns, int rows) const {
  return tensor(with(name, "weight"), {columns, rows, 1, 1});
}

Tensor Builder::token_matrix(std::string_view name, int columns) const {
  return matrix(name, columns, token_rows_).slice_rows(0, vocabulary_);
}

Tensor Builder::table(std::string_view name, int columns) const {
  const std::string weight = with(name, "weight");
  return tensor(weight, {columns, find(weight).shape[1], 1, 1});
}

int Builder::rows(std::string_view name) const {
  const Tensor& found = find(with(name, "weight"));
  const int64_t count = found.shape[1];
  if (count < 1 || count > kWidth.high)
    fail("tensor {} has {} rows; 1 to {} are allowed", found.name, count, kWidth.high);
  return static_cast<int>(count);
}

Product Builder::product(std::string_view name, int columns, int rows, Activation activation) const {
  const Tensor weight = matrix(name, columns, rows);
  return {weight, scalar(with(name, "scale")), vector_if_present(with(name, "bias"), rows), activation,
          rotation(weight)};
}

Norm Builder::rms_norm(std::string_view name, int width) const {
  return {.weight = vector(with(name, "weight"), width), .epsilon = epsilon_};
}

Norm Builder::layer_norm(std::string_view name) const {
  return {vector(with(name, "weight"), width_), vector(with(name, "bias"), width_), epsilon_, true};
}

void Builder::ignore(std::string_view name) const {
  for (const std::string_view suffix : {"weight", "scale", "bias"}) {
    if (const Tensor* found = file_->find(whole_name(with(name, suffix)))) used_->insert(found);
  }
}

std::vector<Product> Builder::stacked(std::string_view whole, int columns, std::initializer_list<Part> parts) const {
  std::optional<Product> all;
  int rows = 0;
  for (const Part& part : parts) rows += part.rows;
  if (has(with(whole, "weight"))) all = product(whole, columns, rows);
  std::vector<Product> products;
  int first = 0;
  for (const Part& part : parts) {
    products.push_back(all ? rows_of(*all, first, part.rows) : product(part.name, columns, part.rows));
    first += part.rows;
  }
  return products;
}

Product Builder::rows_of(const Product& whole, int first, int count) const {
  Product part = whole;
  part.weight = whole.weight.slice_rows(first, count);
  if (whole.bias) {
    const float* bias = program_->vector(whole.bias) + first;
    NamedVector piece = {program_->vectors[*whole.bias].name, {bias, bias + count}};
    part.bias = static_cast<int>(program_->vectors.size());
    program_->vectors.push_back(std::move(piece));
  }
  return part;
}

Product Builder::scaled(Product product, float factor) const {
  if (factor == 1) return product;
  product.scale *= factor;
  if (product.bias) {
    NamedVector bias = program_->vectors[*product.bias];
    for (float& number : bias.values) number *= factor;
    product.bias = static_cast<int>(program_->vectors.size());
    program_->vectors.push_back(std::move(bias));
  }
  return product;
}

void Builder::add(Op op) const {
  if (index_ == std::ssize(program_->layer_starts)) program_->layer_starts.push_back(program_->ops.size());
  program_->ops.push_back(std::move(op));
}

Value Builder::project(Linear& linear, Product product) const {
  const Value out = value(static_cast<int>(product.weight.rows()));
  linear.projections.push_back({.product = std::move(product), .out = out});
  return out;
}

Value Builder::project(Linear& linear, std::string_view name, int rows) const {
  return project(linear, product(name, linear.in.width, rows));
}

Value Builder::linear(Value in, std::optional<Norm> norm, std::string_view name, int rows) const {
  Linear op = {in, norm};
  const Value out = project(op, name, rows);
  add(std::move(op));
  return out;
}

void Builder::add_linear(Value in, std::string_view name, Value sum) const {
  add(Linear{.in = in, .projections = {{.product = product(name, in.width, sum.width), .add = true, .out = sum}}});
}

}  // namespace quern::models
