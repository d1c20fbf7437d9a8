#include "convert/stream.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "formats/encode.h"

namespace quern::convert {
namespace {

// How much of a stored tensor may be resident at once.
constexpr int64_t kResidentBytes = 16 << 20;

void release(const StoredTensor& stored) { stored.file->release(stored.bytes); }

[[noreturn]] void fail_as_damaged(const StoredTensor& stored, std::string_view value) {
  fail("tensor {} holds {}: the checkpoint is damaged", stored.name, value);
}

void check_range(const StoredTensor& stored, std::span<const float> weights, WeightType type) {
  const float largest = largest_weight(type);
  for (const float weight : weights) {
    if (std::abs(weight) <= largest) continue;
    if (!std::isfinite(weight)) fail_as_damaged(stored, std::isnan(weight) ? "NaN" : "infinity");
    fail("tensor {} holds {}, which is too big for {}; use `quern convert --outtype f32`", stored.name, weight,
         type_info(type).name);
  }
}

}  // namespace

void stream_slice(const Slice& slice, WeightType type, const gguf::ByteSink& sink) {
  const StoredTensor& stored = *slice.stored;
  const TypeInfo& from = type_info(*stored.type);
  const int64_t resident_rows = std::max<int64_t>(1, kResidentBytes / from.bytes(slice.columns));
  std::vector<int64_t> offsets(slice.columns);
  for (int64_t column = 0; column < slice.columns; ++column) {
    offsets[column] = from.bytes((slice.column_order ? slice.column_order(column) : column) * slice.column_step);
  }
  std::vector<float> weights(slice.columns);
  std::vector<uint8_t> encoded(type_info(type).bytes(slice.columns));
  for (int64_t row = 0; row < slice.rows; ++row) {
    const int64_t source_row = slice.row_order ? slice.row_order(row) : row;
    const uint8_t* first = stored.bytes.data() + from.bytes(slice.first + source_row * slice.row_step);
    for (int64_t column = 0; column < slice.columns; ++column) from.decode(first + offsets[column], &weights[column]);
    check_range(stored, weights, type);
    encode_weights(type, weights, encoded.data());
    sink(encoded);
    if ((slice.rows - 1 - row) % resident_rows == 0) release(stored);
  }
}

std::vector<float> read_slice(const Slice& slice) {
  std::vector<float> values(slice.columns * slice.rows);
  float* next = values.data();
  stream_slice(slice, WeightType::kF32, [&](std::span<const uint8_t> row) {
    std::memcpy(next, row.data(), row.size());
    next += slice.columns;
  });
  return values;
}

void stream_mxfp4(const Mxfp4Rows& rows, const gguf::ByteSink& sink) {
  constexpr int64_t kCodeBytes = 16;
  constexpr uint8_t kNan = 0xFF;
  const StoredTensor& codes = *rows.codes;
  const StoredTensor& scales = *rows.scales;
  std::vector<uint8_t> blocks;
  const auto flush = [&] {
    sink(blocks);
    blocks.clear();
    release(codes);
    release(scales);
  };
  for (int64_t row = rows.first_row; row < std::ssize(scales.bytes) / rows.row_blocks; row += rows.row_step) {
    if (std::ssize(blocks) * rows.row_step >= kResidentBytes) flush();
    for (int64_t block = row * rows.row_blocks; block < (row + 1) * rows.row_blocks; ++block) {
      if (scales.bytes[block] == kNan) fail_as_damaged(scales, "NaN");
      const auto code = [&](int64_t i) { return codes.bytes[block * kCodeBytes + i / 2] >> i % 2 * 4 & 15; };
      blocks.push_back(scales.bytes[block]);
      for (int64_t i = 0; i < kCodeBytes; ++i) blocks.push_back(code(i) | code(i + kCodeBytes) << 4);
    }
  }
  flush();
}

bool same_weights(const StoredTensor& a, const StoredTensor& b) {
  if (a.dtype != b.dtype || a.bytes.size() != b.bytes.size()) return false;
  for (size_t at = 0; at < a.bytes.size(); at += kResidentBytes) {
    const size_t size = std::min<size_t>(kResidentBytes, a.bytes.size() - at);
    if (!std::ranges::equal(a.bytes.subspan(at, size), b.bytes.subspan(at, size))) return false;
    release(a);
    release(b);
  }
  return true;
}

}  // namespace quern::convert
