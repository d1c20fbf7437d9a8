#include "runtime/weights_summary.h"

#include <algorithm>

#include "base/error.h"
#include "quantize/mix.h"

namespace quern {

WeightsSummary::WeightsSummary(const gguf::File& file) {
  for (const Tensor& tensor : file.tensors()) {
    parameters += tensor.weights();
    bytes += tensor.bytes();
    bytes_by_type[tensor.type] += tensor.bytes();
  }
  const int64_t file_type = file.metadata().integer("general.file_type").value_or(-1);
  // Only quantized types are mixed.
  if (const quantize::Mix* mix = quantize::find_mix(std::to_string(file_type));
      mix != nullptr && quantize::is_quantized(mix->type)) {
    label = mix->name;
  } else if (bytes > 0) {
    const auto largest = std::ranges::max_element(bytes_by_type, {}, [](const auto& entry) { return entry.second; });
    label = type_info(largest->first).name;
  }
}

std::string count_text(int64_t count) {
  return count < 1'000'000'000 ? fmt::format("{:.2f} M", count / 1e6) : fmt::format("{:.2f} B", count / 1e9);
}

}  // namespace quern
