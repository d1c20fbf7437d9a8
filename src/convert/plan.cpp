#include "convert/plan.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/strings.h"
#include "quantize/mix.h"

namespace quern::convert {
namespace {

std::string shape_text(const Plan::StoredShape& shape) {
  Names sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return "[" + joined(sizes) + "]";
}

Plan::StoredShape without_ones(Plan::StoredShape shape) {
  std::erase(shape, 1);
  return shape;
}

// A base model is saved without the wrapper that holds its head, and a multimodal one with an extra wrapper.
std::string find_model(const Safetensors& weights) {
  for (const char* start : {"model.language_model.", "model.text_model.", "language_model.model.", "language_model.",
                            "model.", "transformer.", "backbone.", "bert.", "roberta."}) {
    const auto next = weights.tensors().lower_bound(start);
    if (next != weights.tensors().end() && next->first.starts_with(start)) return start;
  }
  return "";
}

int64_t mxfp4_blocks(const std::string& source, int64_t columns) {
  const int block = type_info(WeightType::kMXFP4).block_weights;
  if (columns % block != 0) fail("tensor {} cannot be MXFP4: its rows have {} weights", source, columns);
  return columns / block;
}

}  // namespace

Plan::Plan(const Safetensors& weights, std::string architecture, WeightType type)
    : weights_(weights), architecture_(std::move(architecture)), type_(type), model_(find_model(weights)) {
  metadata_.set("general.architecture", architecture_);
  const bool has_towers = model_.find("language_model.") != std::string::npos || model_ == "model.text_model.";
  for (const auto& [name, tensor] : weights_.tensors()) {
    if (!has_towers || name.starts_with(model_) || name.starts_with("score.")) unused_.insert(name);
  }
}

void Plan::rename_architecture(std::string architecture) {
  architecture_ = std::move(architecture);
  metadata_.set("general.architecture", architecture_);
}

void Plan::set(std::string_view key, gguf::Value value) {
  metadata_.set(fmt::format("{}.{}", architecture_, key), std::move(value));
}

int64_t Plan::count(std::string_view key) const {
  return metadata_.integer(fmt::format("{}.{}", architecture_, key)).value_or(0);
}

bool Plan::is_encoder() const { return metadata_.flag(architecture_ + ".attention.causal") == false; }

void Plan::add_vector(const std::string& name, const std::string& source, int64_t size, const Transform& transform) {
  std::vector<float> values = read_vector(source, size, transform.outputs);
  if (transform.plus != 0) {
    for (float& value : values) value += transform.plus;
  }
  add_values(name, std::move(values));
}

void Plan::add_matrix(const std::string& name, const std::string& source, int64_t inputs, int64_t outputs,
                      const Transform& transform) {
  const bool transposed = transform.transposed;
  const Slice whole = {
      .stored = &take(source, transposed ? StoredShape{inputs, outputs} : StoredShape{outputs, inputs}),
      .columns = inputs,
      .rows = outputs,
      .row_step = transposed ? 1 : inputs,
      .column_step = transposed ? outputs : 1,
      .row_order = transform.outputs,
      .column_order = transform.inputs};
  add_stack(name, {whole}, transform);
}

void Plan::add_linear(const std::string& name, const std::string& source, int64_t inputs, int64_t outputs, bool bias,
                      const Transform& transform) {
  add_matrix(name + ".weight", source + ".weight", inputs, outputs, transform);
  if (bias) add_vector(name + ".bias", source + ".bias", outputs, transform);
}

void Plan::add_embeddings(const std::string& source, int64_t width, int64_t vocabulary, bool tied) {
  vocabulary_ = vocabulary;
  const std::string head_name =
      has("language_model.lm_head.weight") ? "language_model.lm_head.weight" : "lm_head.weight";
  const StoredTensor* embeddings = weights_.find(source);
  const StoredTensor* head = weights_.find(head_name);
  // A tied matrix is saved under either name or both. Transformers unties two copies that differ.
  if (tied && embeddings != nullptr && head != nullptr) tied = same_weights(*embeddings, *head);
  const bool only_head = tied && embeddings == nullptr && head != nullptr;
  add_matrix("token_embd.weight", only_head ? head_name : source, width, vocabulary);
  if (!tied) add_matrix("output.weight", head_name, width, vocabulary);
  unused_.erase(head_name);
}

void Plan::add_mxfp4_stack(const std::string& name, const Names& sources, int64_t inputs, int64_t outputs) {
  const int64_t blocks = mxfp4_blocks(sources.front(), inputs);
  std::vector<Mxfp4Rows> parts;
  for (const std::string& source : sources) {
    parts.push_back({&take_bytes(source + ".weight_packed", {outputs, inputs / 2}),
                     &take_bytes(source + ".weight_scale", {outputs, blocks}), blocks});
  }
  tensors_.push_back(
      {name, WeightType::kMXFP4, {inputs, outputs, std::ssize(parts), 1}, [parts](const gguf::ByteSink& sink) {
         for (const Mxfp4Rows& part : parts) stream_mxfp4(part, sink);
       }});
}

void Plan::add_mxfp4_rows(const std::string& name, const std::string& source, const Shape& shape, int part, int parts) {
  const int64_t blocks = mxfp4_blocks(source, shape[0]);
  const Mxfp4Rows rows = {&take_bytes(source + "_blocks", {shape[2], parts * shape[1], blocks, shape[0] / blocks / 2}),
                          &take_bytes(source + "_scales", {shape[2], parts * shape[1], blocks}), blocks, part, parts};
  tensors_.push_back(
      {name, WeightType::kMXFP4, shape, [rows](const gguf::ByteSink& sink) { stream_mxfp4(rows, sink); }});
}

void Plan::add_rows(const std::string& name, const std::string& source, int64_t inputs, int64_t stored_rows,
                    int64_t rows, Order order) {
  add_stack(name, {{.stored = &take(source, {stored_rows, inputs}),
                    .columns = inputs,
                    .rows = rows,
                    .row_order = std::move(order)}});
}

const StoredTensor& Plan::take(const std::string& source, const StoredShape& shape) {
  const StoredTensor& stored = require(source);
  if (!stored.type) {
    fail("tensor {} has type {}; only F32, F16 and BF16 can be converted, not weights that are already quantized",
         source, stored.dtype);
  }
  claim(stored, shape);
  return stored;
}

std::vector<float> Plan::read_vector(const std::string& source, int64_t size, const Order& order) {
  return read_slice({.stored = &take(source, {size}), .columns = size, .rows = 1, .column_order = order});
}

std::vector<float> Plan::read_start(const std::string& source, int64_t size) {
  const StoredShape stored = without_ones(require(source).shape);
  std::vector<float> values = read_vector(source, stored.size() == 1 ? std::max(size, stored[0]) : size);
  values.resize(size);
  return values;
}

std::vector<int64_t> Plan::read_integers(const std::string& source, int64_t size) {
  const StoredTensor& stored = take_raw(source, {size}, "I64", sizeof(int64_t));
  std::vector<int64_t> numbers(size);
  std::memcpy(numbers.data(), stored.bytes.data(), stored.bytes.size());
  return numbers;
}

void Plan::add_table(const std::string& name, const Names& sources, int64_t columns) {
  std::vector<Slice> slices;
  int64_t all_rows = 0;
  for (const std::string& source : sources) {
    const StoredShape& shape = require(source).shape;
    const int64_t rows = shape.empty() ? 1 : shape[0];
    slices.push_back({.stored = &take(source, {rows, columns}), .columns = columns, .rows = rows});
    all_rows += rows;
  }
  add_stack(name, std::move(slices));
  reshape_last({columns, all_rows, 1, 1});
}

void Plan::add_stack(const std::string& name, std::vector<Slice> slices, const Transform& transform) {
  const Shape shape = {slices.front().columns, slices.front().rows, std::ssize(slices), 1};
  const WeightType type = matrix_type(name, shape, transform);
  tensors_.push_back({name, type, shape, [type, slices = std::move(slices)](const gguf::ByteSink& sink) {
                        for (const Slice& slice : slices) stream_slice(slice, type, sink);
                      }});
}

void Plan::add_values(const std::string& name, std::vector<float> values) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail("tensor {} comes out infinite: the checkpoint is damaged", name);
  }
  const Shape shape = {std::ssize(values), 1, 1, 1};
  tensors_.push_back({name, WeightType::kF32, shape, [values = std::move(values)](const gguf::ByteSink& sink) {
                        sink({reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(float)});
                      }});
}

void Plan::add_bound(const std::string& name, const std::string& source) {
  const StoredTensor& stored = take(source, {1});
  constexpr float kLargest = std::numeric_limits<float>::max();
  float bound = 0;
  decode_weights(*stored.type, stored.bytes.data(), {&bound, 1});
  add_values(name, {std::clamp(bound, -kLargest, kLargest)});
}

void Plan::account_for(std::string_view start) {
  unused_.clear();
  for (const auto& [name, tensor] : weights_.tensors()) {
    if (name.starts_with(start)) unused_.insert(name);
  }
}

void Plan::ignore_starting(std::string_view start) {
  std::erase_if(unused_, [&](const std::string& name) { return name.starts_with(start); });
}

void Plan::ignore_ending(std::string_view end) {
  std::erase_if(unused_, [&](const std::string& name) { return name.ends_with(end); });
}

const StoredTensor& Plan::require(const std::string& source) const {
  if (const StoredTensor* stored = weights_.find(source)) return *stored;
  if (has(source + "_packed")) fail("tensor {} is already quantized, which only experts may be", source);
  fail("the checkpoint has no tensor {}", source);
}

void Plan::claim(const StoredTensor& stored, const StoredShape& shape) {
  if (without_ones(stored.shape) != without_ones(shape) || stored.bytes.empty()) {
    fail("tensor {} has shape {}, but config.json implies {}", stored.name, shape_text(stored.shape),
         shape_text(shape));
  }
  unused_.erase(stored.name);
}

const StoredTensor& Plan::take_raw(const std::string& source, const StoredShape& shape, std::string_view dtype,
                                   int bytes) {
  const StoredTensor& stored = require(source);
  claim(stored, shape);
  double size = bytes;  // which cannot overflow, and is exact for any that a file can hold
  for (const int64_t length : shape) size *= static_cast<double>(length);
  if (stored.dtype != dtype || static_cast<double>(stored.bytes.size()) != size) {
    fail("tensor {} must be {:.0f} bytes of type {}", source, size, dtype);
  }
  return stored;
}

WeightType Plan::matrix_type(const std::string& name, const Shape& shape, const Transform& transform) const {
  if (transform.keep_f32) return WeightType::kF32;
  if (!quantize::is_quantized(type_)) return type_;
  return quantize::is_quantizable(name, shape) ? WeightType::kF32 : WeightType::kF16;
}

}  // namespace quern::convert
