#include "quantize/importance.h"

#include <algorithm>
#include <cmath>

#include "base/bits.h"
#include "base/error.h"
#include "gguf/layout.h"
#include "gguf/reader.h"

namespace quern::quantize {
namespace {

// Both formats hold sums and how many inputs went into them. Only ratios within one row of a matrix matter, so the
// counts are not needed: an expert that no token reached has sums of zero.

void read_gguf(Importance& importance) {
  constexpr std::string_view kSums = ".in_sum2";
  const gguf::File file(importance.path);
  for (const Tensor& tensor : file.tensors()) {
    if (!tensor.name.ends_with(kSums)) continue;
    std::vector<float>& sums = importance.columns[tensor.name.substr(0, tensor.name.size() - kSums.size())];
    sums.resize(tensor.weights());
    decode_weights(tensor.type, tensor.data, sums);
  }
  const auto* datasets = file.metadata().texts("imatrix.datasets");
  if (datasets != nullptr && !datasets->empty()) importance.dataset = datasets->front();
  importance.chunks = file.metadata().integer("imatrix.chunk_count").value_or(0);
}

//   entries | for each: name length, name, calls, values, the floats | optionally: chunks, name length, dataset's name
// Every count is an i32.
void read_dat(std::span<const uint8_t> bytes, Importance& importance) {
  const auto take = [&](int64_t size) {
    if (size < 0 || size > std::ssize(bytes)) {
      fail("{} is not an importance matrix, or it is cut off", importance.path.string());
    }
    const auto taken = bytes.first(size);
    bytes = bytes.subspan(size);
    return taken;
  };
  const auto number = [&]() -> int64_t { return read_as<int32_t>(take(4).data()); };
  const auto text = [&] {
    const auto letters = take(number());
    return std::string(letters.begin(), letters.end());
  };
  for (int64_t left = number(); left > 0; --left) {
    std::vector<float>& sums = importance.columns[text()];
    number();
    const auto floats = take(number() * 4);
    sums.resize(floats.size() / 4);
    decode_weights(WeightType::kF32, floats.data(), sums);
  }
  if (!bytes.empty()) importance.chunks = number();
  if (!bytes.empty()) importance.dataset = text();
}

}  // namespace

Importance read_importance(const std::filesystem::path& path) {
  Importance importance = {.path = path};
  const MappedFile file(path);
  if (std::string_view(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size())
          .starts_with(gguf::kMagic)) {
    read_gguf(importance);
  } else {
    read_dat(file.bytes(), importance);
  }
  if (importance.columns.empty()) fail("{} is not an importance matrix: it has no entries", path.string());
  for (const auto& [name, values] : importance.columns) {
    const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value) || value < 0; });
    if (bad != values.end()) fail("{} is damaged: its entry for {} holds {}", path.string(), name, *bad);
  }
  return importance;
}

float median(std::span<const float> values) {
  std::vector<float> sorted(values.begin(), values.end());
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::nth_element(sorted.begin(), middle, sorted.end());
  return *middle;
}

}  // namespace quern::quantize
