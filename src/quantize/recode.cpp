#include "quantize/recode.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "base/bits.h"
#include "base/error.h"
#include "base/half.h"
#include "formats/encode.h"
#include "quantize/importance.h"

namespace quern::quantize {
namespace {

// A column that the sample text never used still has to work on other text, so none is free.
std::vector<float> costs_of(std::span<const float> importance, int64_t columns) {
  std::vector<float> costs(importance.size(), 1);
  for (size_t first = 0; first < importance.size(); first += columns) {
    const auto row = importance.subspan(first, columns);
    const double most = std::ranges::max(row);
    if (most == 0) continue;
    const double least = std::max(0.01 * median(row), 1e-9 * most);
    for (int64_t i = 0; i < columns; ++i) costs[first + i] = (row[i] + least) / (most + least);
  }
  return costs;
}

// The usual sources skip `decode_weights`, whose call for each weight would take as long as some searches.
void decode_row(WeightType type, const uint8_t* row, std::span<float> out) {
  static const std::vector<float> halves = [] {
    std::vector<float> values(1 << 16);
    for (size_t bits = 0; bits < values.size(); ++bits) values[bits] = f16_to_float(bits);
    return values;
  }();
  if (type == WeightType::kF32) {
    std::memcpy(out.data(), row, out.size_bytes());
  } else if (type == WeightType::kF16) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = halves[read_as<uint16_t>(row + 2 * i)];
  } else if (type == WeightType::kBF16) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = bf16_to_float(read_as<uint16_t>(row + 2 * i));
  } else {
    decode_weights(type, row, out);
  }
}

class Recoder {
 public:
  Recoder(const gguf::PlannedTensor& source, WeightType type, const ColumnImportance& importance, ThreadPool& pool)
      : source_(source),
        type_(type),
        columns_(source.shape[0]),
        largest_(type == source.type ? std::numeric_limits<float>::max() : largest_weight(type)),
        costs_(costs_of(importance.values, columns_)),
        measured_(importance.measured),
        pool_(pool),
        rows_(pool.size(), std::vector<float>(columns_)) {}

  void run(std::span<const uint8_t> batch, const gguf::ByteSink& sink) {
    const int64_t from_bytes = type_info(source_.type).bytes(columns_);
    const int64_t to_bytes = type_info(type_).bytes(columns_);
    const int64_t count = std::ssize(batch) / from_bytes;
    const bool copy = type_ == source_.type;
    if (!copy) encoded_.resize(count * to_bytes);
    std::vector<std::optional<float>> misfits(count);
    pool_.for_each(count, [&](int64_t row, int thread) {
      const std::span<float> weights = rows_[thread];
      decode_row(source_.type, &batch[row * from_bytes], weights);
      misfits[row] = first_misfit(weights);
      if (!copy && !misfits[row]) encode_weights(type_, weights, &encoded_[row * to_bytes], hints(done_ + row));
    });
    for (int64_t row = 0; row < count; ++row) {
      if (misfits[row]) refuse(*misfits[row], done_ + row);
    }
    done_ += count;
    sink(copy ? batch : encoded_);
  }

 private:
  std::optional<float> first_misfit(std::span<const float> weights) const {
    const auto fits = [largest = largest_](float weight) { return std::abs(weight) <= largest; };
    // A loop with no early exit is quick enough to hide behind the cheapest encoder.
    int64_t fitting = 0;
    for (const float weight : weights) fitting += fits(weight);
    if (fitting == std::ssize(weights)) return std::nullopt;
    return *std::ranges::find_if_not(weights, fits);
  }

  EncodeHints hints(int64_t row) const {
    if (costs_.empty()) return {};
    const int64_t expert = row / source_.shape[1];
    return {std::span(costs_).subspan(expert * columns_, columns_), measured_};
  }

  [[noreturn]] void refuse(float weight, int64_t row) const {
    if (std::isfinite(weight)) {
      fail("tensor {} holds {} in row {}, which is too big for {}", source_.name, weight, row, type_info(type_).name);
    }
    fail("tensor {} holds {} in row {}: the model is damaged", source_.name, std::isnan(weight) ? "NaN" : "infinity",
         row);
  }

  const gguf::PlannedTensor& source_;
  WeightType type_;
  int64_t columns_;
  float largest_;
  std::vector<float> costs_;
  bool measured_;
  ThreadPool& pool_;
  std::vector<std::vector<float>> rows_;  // one for each thread
  std::vector<uint8_t> encoded_;
  int64_t done_ = 0;
};

}  // namespace

void recode(const gguf::PlannedTensor& source, WeightType type, const ColumnImportance& importance, ThreadPool& pool,
            const gguf::ByteSink& sink) {
  if (type == source.type && type_info(type).decode == nullptr) return source.produce(sink);
  Recoder recoder(source, type, importance, pool);
  std::vector<uint8_t> gathered;
  source.produce([&](std::span<const uint8_t> rows) {
    if (gathered.empty() && std::ssize(rows) >= kBatchBytes) return recoder.run(rows, sink);
    gathered.insert(gathered.end(), rows.begin(), rows.end());
    if (std::ssize(gathered) < kBatchBytes) return;
    recoder.run(gathered, sink);
    gathered.clear();
  });
  if (!gathered.empty()) recoder.run(gathered, sink);
}

}  // namespace quern::quantize
