#include "cli/weights_summary.h"

#include <algorithm>

#include "base/error.h"

namespace quern::cli {

WeightsSummary::WeightsSummary(const gguf::File& file) {
  for (const Tensor& tensor : file.tensors()) {
    parameters += tensor.weights();
    bytes += tensor.bytes();
    bytes_by_type[tensor.type] += tensor.bytes();
  }
  const std::map<int64_t, std::string_view> mixes = {
      {2, "Q4_0"},    {3, "Q4_1"},    {7, "Q8_0"},    {8, "Q5_0"},  {9, "Q5_1"},    {14, "Q4_K_S"},
      {15, "Q4_K_M"}, {16, "Q5_K_S"}, {17, "Q5_K_M"}, {18, "Q6_K"}, {25, "IQ4_NL"}, {38, "MXFP4"},
  };
  if (const auto mix = mixes.find(file.metadata().integer("general.file_type").value_or(-1)); mix != mixes.end()) {
    label = mix->second;
  } else if (bytes > 0) {
    const auto largest = std::ranges::max_element(bytes_by_type, {}, [](const auto& entry) { return entry.second; });
    label = type_info(largest->first).name;
  }
}

std::string count_text(int64_t count) {
  return count < 1'000'000'000 ? fmt::format("{:.2f} M", count / 1e6) : fmt::format("{:.2f} B", count / 1e9);
}

}  // namespace quern::cli
