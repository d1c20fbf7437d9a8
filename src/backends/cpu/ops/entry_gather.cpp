#include "backends/cpu/ops/entry_gather.h"

#include <algorithm>
#include <cstring>

namespace quern::cpu {

EntryGather::EntryGather(const KvPages& pages, const Workspace& workspace, Offsets& own)
    : pages_(pages), work_(workspace), square_offset_(own.add<float>(kSquare * kSquare)) {
  const int widest = std::max(pages.padded_key_width(), pages.padded_value_width());
  codes_offset_ = own.add<uint8_t>(kPageTokens * widest);
  scales_offset_ = own.add<uint16_t>(kPageTokens * ceil_div(widest, kKvBlock));
  floats_offset_ = own.add<float>(kPageTokens * widest);
}

void EntryGather::Entries::copy(int first, int features, uint8_t* out, int out_width) const {
  // Widths are multiples of 16 elements, and a copy of a fixed size needs no call.
  constexpr int kPiece = 32;
  for (int entry = 0; entry < count; ++entry, out += out_width * element_bytes) {
    const uint8_t* from = rows[entry] + first * element_bytes;
    for (int at = 0; at < features * element_bytes; at += kPiece) std::memcpy(out + at, from + at, kPiece);
  }
}

EntryGather::Entries EntryGather::find(const KvPages::Part& part, int64_t offset, const Span& span, int head,
                                       std::span<const int> positions, int thread) const {
  const bool in_place = part.type == WeightType::kF16;
  Entries entries = {.count = static_cast<int>(positions.size()), .element_bytes = in_place ? 2 : 4};
  auto* codes = work_.scratch.own<uint8_t>(thread, codes_offset_);
  auto* scales = work_.scratch.own<uint8_t>(thread, scales_offset_);
  auto* floats = work_.scratch.own<float>(thread, floats_offset_);
  const int scale_bytes = 2 * part.row_scales();
  for (int entry = 0; entry < entries.count; ++entry) {
    const uint8_t* page = pages_.keys(span, head, positions[entry]) + offset;
    const int index = pages_.index_in_page(positions[entry]);
    entries.rows[entry] = page + index * part.row_bytes;
    if (in_place) continue;
    std::memcpy(codes + entry * part.row_bytes, entries.rows[entry], part.row_bytes);
    std::memcpy(scales + entry * scale_bytes, page + part.code_bytes + index * scale_bytes, scale_bytes);
    entries.rows[entry] = reinterpret_cast<const uint8_t*>(floats + entry * part.padded_width);
  }
  if (!in_place) pages_.expand_rows(part, codes, scales, entries.count, floats);
  return entries;
}

void EntryGather::gather(const Span& span, int head, std::span<const int> positions, const Page& out,
                         int thread) const {
  Entries entries = find(pages_.key_part(), 0, span, head, positions, thread);
  const auto feature = [&](void* page, int first) {
    return static_cast<uint8_t*>(page) + first * kPageTokens * entries.element_bytes;
  };
  const auto transpose = pages_.keys_are_f16() ? work_.kernels.transpose_f16 : work_.kernels.transpose_f32;
  auto* square = work_.scratch.own<uint8_t>(thread, square_offset_);
  for (int first = 0; first < pages_.padded_key_width(); first += kSquare) {
    entries.copy(first, std::min(kSquare, pages_.padded_key_width() - first), square, kSquare);
    transpose(square, kSquare, feature(out.keys, first));
  }
  if (out.values == nullptr) return;

  if (pages_.value_bytes() > 0) entries = find(pages_.value_part(), pages_.key_bytes(), span, head, positions, thread);
  for (int first = 0; first < pages_.padded_value_width(); first += out.strip_width) {
    const int features = std::min(out.strip_width, pages_.padded_value_width() - first);
    entries.copy(first, features, feature(out.values, first), features);
  }
}

}  // namespace quern::cpu
