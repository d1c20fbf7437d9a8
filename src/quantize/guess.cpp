#include "quantize/guess.h"

#include "base/strings.h"
#include "quantize/importance.h"

namespace quern::quantize {

ImportanceGuesser::ImportanceGuesser(std::span<const gguf::PlannedTensor> tensors) {
  for (const gguf::PlannedTensor& tensor : tensors) by_name_.emplace(tensor.name, &tensor);
}

std::vector<float> ImportanceGuesser::guess(const gguf::PlannedTensor& matrix) const {
  const gguf::PlannedTensor* norm = norm_before(matrix.name);
  if (norm == nullptr || type_info(norm->type).decode == nullptr || rank(matrix.shape) != 2 ||
      norm->shape != Shape{matrix.shape[0], 1, 1, 1})
    return {};
  std::vector<uint8_t> stored;
  norm->produce([&](std::span<const uint8_t> bytes) { stored.insert(stored.end(), bytes.begin(), bytes.end()); });
  std::vector<float> squares(matrix.shape[0]);
  decode_weights(norm->type, stored.data(), squares);
  for (float& value : squares) value *= value;
  if (!std::ranges::all_of(squares, [](float square) { return square < 1e30F; })) return {};

  // A norm's weight may only make up for a channel that is very large or very small, so the guess is kept within
  // bounds around the typical column.
  const float typical = median(squares);
  for (float& value : squares) value = typical + std::min(value, 32 * typical);
  return squares;
}

const gguf::PlannedTensor* ImportanceGuesser::norm_before(const std::string& name) const {
  if (name == "output.weight" || (name == "token_embd.weight" && !by_name_.contains("output.weight"))) {
    return first_of("", {"output_norm", "token_embd_norm"});  // the second is LFM2's name for the first
  }
  if (!name.starts_with("blk.") || !name.ends_with(".weight")) return nullptr;
  const std::string layer = name.substr(0, name.find('.', 4) + 1);
  const std::string part = name.substr(layer.size(), name.rfind('.') - layer.size());
  if (contains({"attn_q", "attn_k", "attn_v", "attn_qkv", "attn_qkv_gate", "attn_gate", "shortconv.in_proj"}, part)) {
    return first_of(layer, {"attn_norm"});
  }
  if (contains({"ffn_gate", "ffn_up", "ffn_gate_shexp", "ffn_up_shexp"}, part)) {
    return first_of(layer, {"ffn_norm", "post_attention_norm"});  // likewise Qwen3.5's
  }
  return nullptr;
}

const gguf::PlannedTensor* ImportanceGuesser::first_of(const std::string& start,
                                                       std::initializer_list<const char*> names) const {
  for (const char* name : names) {
    if (const auto found = by_name_.find(start + name + ".weight"); found != by_name_.end()) return found->second;
  }
  return nullptr;
}

}  // namespace quern::quantize
