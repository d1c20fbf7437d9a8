#include "quantize/quantizer.h"

#include "base/bits.h"
#include "base/error.h"
#include "base/progress.h"
#include "formats/encode.h"
#include "quantize/guess.h"

namespace quern::quantize {
namespace {

constexpr std::string_view kImportanceKeys = "quantize.imatrix.";

WeightType wanted_type(const std::string& name, const MixRules& rules, const QuantizeOptions& options) {
  if (options.embedding_type && MixRules::is_embedding(name)) return *options.embedding_type;
  if (options.output_type && rules.is_output(name)) return *options.output_type;
  for (const auto& [pattern, type] : options.overrides) {
    if (pattern.matches(name)) return type;
  }
  return options.pure ? options.mix->type : rules.type_of(name);
}

void check_change(const gguf::PlannedTensor& source, WeightType type, const QuantizeOptions& options) {
  const TypeInfo& from = type_info(source.type);
  if (from.decode == nullptr) fail("tensor {} has type {}, which Quern cannot read", source.name, from.name);
  if (std::ranges::find(kEncodableTypes, type) == kEncodableTypes.end()) {
    fail("tensor {} cannot be given type {}, which Quern cannot write", source.name, type_info(type).name);
  }
  if (is_quantized(source.type) && options.quantized == QuantizeOptions::Quantized::kRefuse) {
    fail(
        "tensor {} is already quantized, as {}; start from an F16 or BF16 model, or pass --allow-requantize and "
        "accept the errors of both types",
        source.name, from.name);
  }
}

void erase_keys(gguf::Metadata& metadata, std::string_view start) {
  Names keys;
  for (const auto& [key, value] : metadata.entries()) {
    if (key.starts_with(start)) keys.push_back(key);
  }
  for (const std::string& key : keys) metadata.erase(key);
}

}  // namespace

Quantizer::Quantizer(gguf::Metadata metadata, std::vector<gguf::PlannedTensor> tensors, QuantizeOptions options)
    : metadata_(std::move(metadata)) {
  erase_keys(metadata_, "split.");
  for (const gguf::PlannedTensor& tensor : tensors) items_.push_back({tensor, tensor.type, tensor.type});
  if (!options.mix) return;
  apply_mix(*options.mix, MixRules(*options.mix, metadata_, tensors, options.importance.has_value()), options);
  erase_keys(metadata_, kImportanceKeys);
  if (options.importance) take_importance(*options.importance);
  const ImportanceGuesser guesser(tensors);
  for (Item& item : items_) {
    if (item.type != item.source.type && !item.importance.measured) item.importance.values = guesser.guess(item.source);
  }
}

void Quantizer::apply_mix(const Mix& mix, const MixRules& rules, const QuantizeOptions& options) {
  for (const auto& [pattern, type] : options.overrides) {
    if (std::ranges::none_of(items_, [&text = pattern](const Item& item) { return text.matches(item.source.name); })) {
      fmt::print(stderr, "warning: no tensor's name matches '{}'\n", pattern.text());
    }
  }
  for (Item& item : items_) {
    const gguf::PlannedTensor& source = item.source;
    if (!is_quantizable(source.name, source.shape) || (options.keep_output && source.name == "output.weight")) continue;
    if (is_quantized(source.type) && options.quantized == QuantizeOptions::Quantized::kKeep) continue;
    item.wanted = wanted_type(source.name, rules, options);
    item.type = fitting_type(item.wanted, source.shape[0]);
    if (item.type != source.type) check_change(source, item.type, options);
  }
  metadata_.set("general.file_type", mix.file_type);
  metadata_.set("general.quantization_version", uint32_t{2});
}

void Quantizer::take_importance(Importance& importance) {
  bool any = false;
  for (Item& item : items_) {
    const auto entry = importance.columns.find(item.source.name);
    if (entry == importance.columns.end()) continue;
    const Shape& shape = item.source.shape;
    const int64_t size = shape[0] * shape[2] * shape[3];
    if (std::ssize(entry->second) != size) {
      fail("{} is for another model: it has {} values for tensor {}, which needs {}", importance.path.string(),
           entry->second.size(), item.source.name, size);
    }
    item.importance = {std::move(entry->second), /*measured=*/true};
    any = true;
  }
  if (!any) fail("{} is for another model: it names none of this one's tensors", importance.path.string());

  const std::string keys(kImportanceKeys);
  metadata_.set(keys + "file", importance.path.filename().string());
  metadata_.set(keys + "entries_count", static_cast<uint32_t>(importance.columns.size()));
  if (!importance.dataset.empty()) metadata_.set(keys + "dataset", importance.dataset);
  if (importance.chunks > 0) metadata_.set(keys + "chunks_count", static_cast<uint32_t>(importance.chunks));
}

void Quantizer::write(const std::filesystem::path& output, const std::string& label, int threads) const {
  int64_t total = 0;
  for (const Item& item : items_) total += item.bytes();
  ThreadPool pool(threads);
  Progress progress(label, total);
  int64_t done = 0;
  std::vector<gguf::PlannedTensor> tensors;
  tensors.reserve(items_.size());
  for (const Item& item : items_) {
    tensors.push_back({item.source.name, item.type, item.source.shape, [&](const gguf::ByteSink& sink) {
                         recode(item.source, item.type, item.importance, pool, [&](std::span<const uint8_t> bytes) {
                           sink(bytes);
                           progress.update(done += std::ssize(bytes));
                         });
                       }});
  }
  gguf::write(output, metadata_, tensors);
}

std::vector<gguf::PlannedTensor> streamed_tensors(const gguf::File& file) {
  std::vector<gguf::PlannedTensor> tensors;
  for (const Tensor& tensor : file.tensors()) {
    tensors.push_back({tensor.name, tensor.type, tensor.shape, [&tensor](const gguf::ByteSink& sink) {
                         const int64_t step = ceil_div(kBatchBytes, tensor.row_bytes());
                         for (int64_t row = 0; row < tensor.rows(); row += step) {
                           const Tensor rows = tensor.slice_rows(row, std::min(step, tensor.rows() - row));
                           sink({rows.data, static_cast<size_t>(rows.bytes())});
                           rows.release();
                         }
                       }});
  }
  return tensors;
}

}  // namespace quern::quantize
