// Writes a model with its matrices in other types. The model may come from a GGUF file or from a checkpoint.
#pragma once

#include <optional>

#include "gguf/reader.h"
#include "quantize/importance.h"
#include "quantize/mix.h"
#include "quantize/name_pattern.h"
#include "quantize/recode.h"

namespace quern::quantize {

struct QuantizeOptions {
  // What becomes of a tensor that is already quantized, in another type than it should get.
  enum class Quantized { kRefuse, kRequantize, kKeep };
  struct Override {
    NamePattern pattern;
    WeightType type;
  };

  std::optional<Mix> mix;  // without one, every tensor keeps its type
  bool pure = false;       // the mix's main type for every matrix
  bool keep_output = false;
  Quantized quantized = Quantized::kRefuse;
  // In this order, these go before the mix.
  std::optional<WeightType> embedding_type;
  std::optional<WeightType> output_type;
  std::vector<Override> overrides;

  std::optional<Importance> importance;
};

class Quantizer {
 public:
  struct Item {
    gguf::PlannedTensor source;
    WeightType wanted;  // differs from `type` if the rows are not whole blocks of it
    WeightType type;
    ColumnImportance importance;

    int64_t source_bytes() const { return Tensor{.type = source.type, .shape = source.shape}.bytes(); }
    int64_t bytes() const { return Tensor{.type = type, .shape = source.shape}.bytes(); }
  };

  // Chooses every tensor's type, and fails on any fault that shows without reading weights. Each of `tensors` must
  // produce whole rows.
  Quantizer(gguf::Metadata metadata, std::vector<gguf::PlannedTensor> tensors, QuantizeOptions options);

  const std::vector<Item>& items() const { return items_; }
  gguf::Metadata& metadata() { return metadata_; }

  // Shows its progress under `label`. The file appears only when it is whole, and `threads` has no effect on it.
  void write(const std::filesystem::path& output, const std::string& label, int threads) const;

 private:
  void apply_mix(const Mix& mix, const MixRules& rules, const QuantizeOptions& options);
  void take_importance(Importance& importance);

  gguf::Metadata metadata_;
  std::vector<Item> items_;
};

// The tensors of `file`, which must outlive them. Each leaves resident memory as it is read.
std::vector<gguf::PlannedTensor> streamed_tensors(const gguf::File& file);

}  // namespace quern::quantize
