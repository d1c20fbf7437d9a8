#include "hub/import/plan.h"

#include <cmath>

#include "base/error.h"
#include "formats/encode.h"
#include "hub/names.h"

namespace quern::hub {
namespace {

// How much of a stored tensor may be resident at once.
constexpr int64_t kResidentBytes = 16 << 20;

std::string shape_text(const std::vector<int64_t>& shape) {
  Names sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return "[" + joined(sizes) + "]";
}

bool same_weights(const StoredTensor& a, const StoredTensor& b) {
  if (a.dtype != b.dtype || a.bytes.size() != b.bytes.size()) return false;
  for (size_t at = 0; at < a.bytes.size(); at += kResidentBytes) {
    const size_t size = std::min<size_t>(kResidentBytes, a.bytes.size() - at);
    if (!std::ranges::equal(a.bytes.subspan(at, size), b.bytes.subspan(at, size))) return false;
    a.file->release(a.bytes);
    b.file->release(b.bytes);
  }
  return true;
}

void check_range(const StoredTensor& stored, std::span<const float> weights, WeightType type) {
  const float largest = largest_weight(type);
  for (const float weight : weights) {
    if (std::abs(weight) <= largest) continue;
    if (!std::isfinite(weight)) {
      fail("tensor {} holds {}: the checkpoint is damaged", stored.name, std::isnan(weight) ? "NaN" : "infinity");
    }
    fail("tensor {} holds {}, which is too big for {}; use `quern convert --outtype f32`", stored.name, weight,
         type_info(type).name);
  }
}

// Sends `stored` as `rows` rows of `columns` weights.
void stream(const StoredTensor& stored, int64_t columns, int64_t rows, const Treatment& treatment, WeightType type,
            const gguf::ByteSink& sink) {
  const TypeInfo& from = type_info(*stored.type);
  const int64_t row_step = from.bytes(treatment.transposed ? 1 : columns);
  const int64_t column_step = from.bytes(treatment.transposed ? rows : 1);
  const int64_t resident_rows = std::max<int64_t>(1, kResidentBytes / from.bytes(columns));
  const int64_t head = treatment.interleaved_head;
  std::vector<float> weights(columns);
  std::vector<uint8_t> encoded(type_info(type).bytes(columns));
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t source_row = head == 0 ? row : row / head * head + row % head / 2 + row % 2 * (head / 2);
    const uint8_t* first = stored.bytes.data() + source_row * row_step;
    for (int64_t column = 0; column < columns; ++column) from.decode(first + column * column_step, &weights[column]);
    check_range(stored, weights, type);
    encode_weights(type, weights, encoded.data());
    sink(encoded);
    if ((rows - 1 - row) % resident_rows == 0) stored.file->release(stored.bytes);
  }
}

}  // namespace

Plan::Plan(const Safetensors& weights, std::string architecture, WeightType type)
    : weights_(weights), architecture_(std::move(architecture)), type_(type) {
  metadata_.set("general.architecture", architecture_);
  for (const auto& [name, tensor] : weights_.tensors()) unused_.insert(name);
}

void Plan::set(std::string_view key, gguf::Value value) {
  metadata_.set(fmt::format("{}.{}", architecture_, key), std::move(value));
}

std::string Plan::prefix_if_used(const std::string& prefix) const {
  const auto next = weights_.tensors().lower_bound(prefix);
  return next != weights_.tensors().end() && next->first.starts_with(prefix) ? prefix : "";
}

void Plan::add_vector(const std::string& name, const std::string& source, int64_t size, Treatment treatment) {
  const StoredTensor& stored = take(source, {size});
  // Sent as one weight a row, a bias is shuffled just as its matrix is.
  tensors_.push_back({name, WeightType::kF32, {size, 1, 1, 1}, [&stored, size, treatment](const gguf::ByteSink& sink) {
                        stream(stored, 1, size, treatment, WeightType::kF32, sink);
                      }});
}

void Plan::add_matrix(const std::string& name, const std::string& source, int64_t inputs, int64_t outputs,
                      Treatment treatment) {
  const StoredTensor& stored = treatment.transposed ? take(source, {inputs, outputs}) : take(source, {outputs, inputs});
  const WeightType type = matrix_type(inputs, treatment);
  tensors_.push_back({name, type, {inputs, outputs, 1, 1}, [=, &stored](const gguf::ByteSink& sink) {
                        stream(stored, inputs, outputs, treatment, type, sink);
                      }});
}

void Plan::add_linear(const std::string& name, const std::string& source, int64_t inputs, int64_t outputs, bool bias,
                      Treatment treatment) {
  add_matrix(name + ".weight", source + ".weight", inputs, outputs, treatment);
  if (bias) add_vector(name + ".bias", source + ".bias", outputs, treatment);
}

void Plan::add_embeddings(const std::string& source, int64_t width, int64_t vocabulary, bool tied) {
  vocabulary_ = vocabulary;
  const std::string head_name = "lm_head.weight";
  const StoredTensor* embeddings = weights_.find(source);
  const StoredTensor* head = weights_.find(head_name);
  // A tied matrix is saved under either name or both. Transformers unties two copies that differ.
  if (tied && embeddings != nullptr && head != nullptr) tied = same_weights(*embeddings, *head);
  const bool only_head = tied && embeddings == nullptr && head != nullptr;
  add_matrix("token_embd.weight", only_head ? head_name : source, width, vocabulary, {.output_head = tied});
  if (!tied) add_matrix("output.weight", head_name, width, vocabulary, {.output_head = true});
  unused_.erase(head_name);
}

void Plan::add_values(const std::string& name, std::vector<float> values) {
  const Shape shape = {std::ssize(values), 1, 1, 1};
  tensors_.push_back({name, WeightType::kF32, shape, [values = std::move(values)](const gguf::ByteSink& sink) {
                        sink({reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(float)});
                      }});
}

void Plan::ignore(std::string_view suffix) {
  std::erase_if(unused_, [&](const std::string& name) { return name.ends_with(suffix); });
}

const StoredTensor& Plan::take(const std::string& source, const std::vector<int64_t>& shape) {
  const StoredTensor* stored = weights_.find(source);
  if (stored == nullptr) fail("the checkpoint has no tensor {}", source);
  if (!stored->type) {
    fail("tensor {} has type {}; only F32, F16 and BF16 can be converted, not weights that are already quantized",
         source, stored->dtype);
  }
  if (stored->shape != shape) {
    fail("tensor {} has shape {}, but config.json implies {}", source, shape_text(stored->shape), shape_text(shape));
  }
  unused_.erase(source);
  return *stored;
}

WeightType Plan::matrix_type(int64_t inputs, const Treatment& treatment) const {
  if (treatment.keep_f32) return WeightType::kF32;
  if (inputs % type_info(type_).block_weights != 0) return WeightType::kF16;
  return treatment.output_head && type_ == WeightType::kQ4_0 ? WeightType::kQ8_0 : type_;
}

}  // namespace quern::hub
