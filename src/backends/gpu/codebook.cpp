#include "backends/gpu/codebook.h"

#include <map>
#include <span>

#include "formats/codebooks.h"

namespace quern::gpu {
namespace {

void add(Codebook& codebook, uint32_t entry, int columns) {
  codebook.index_of_entry.emplace(entry, codebook.table.size() * 4 / columns);
  for (int column = 0; column < columns; column += 4) codebook.table.push_back(entry >> (4 * column));
}

// Eight digits of a number in `base`, each in a nibble.
uint32_t digits(uint32_t number, uint32_t base) {
  uint32_t nibbles = 0;
  for (int i = 0; i < 8; ++i, number /= base) nibbles |= number % base << (4 * i);
  return nibbles;
}

Codebook from_format(std::span<const uint16_t> entries, int columns) {
  Codebook codebook;
  for (const uint16_t entry : entries) add(codebook, columns == 4 ? entry : digits(entry, 4), columns);
  return codebook;
}

// The IQ1 formats move a whole entry down or up by an eighth. Level 2d is digit d moved down, and the next is it moved
// up.
Codebook shifted_entries() {
  Codebook codebook;
  for (const uint16_t entry : decode::kIq1Codebook) {
    for (const uint32_t up : {0, 0x11111111}) add(codebook, 2 * digits(entry, 4) + up, 8);
  }
  return codebook;
}

// Every run of eight ternary digits, which takes 13 bits.
Codebook ternary_entries() {
  Codebook codebook;
  for (uint32_t number = 0; number < 81 * 81; ++number) add(codebook, digits(number, 3), 8);
  return codebook;
}

}  // namespace

const Codebook* codebook_of(WeightType type) {
  static const std::map<WeightType, Codebook> codebooks = {
      {WeightType::kIQ3_S, from_format(decode::kIq3SCodebook, 4)},
      {WeightType::kIQ3_XXS, from_format(decode::kIq3XxsCodebook, 4)},
      {WeightType::kIQ2_S, from_format(decode::kIq2SCodebook, 8)},
      {WeightType::kIQ2_XS, from_format(decode::kIq2XsCodebook, 8)},
      {WeightType::kIQ2_XXS, from_format(decode::kIq2XxsCodebook, 8)},
      {WeightType::kIQ1_S, shifted_entries()},
      {WeightType::kIQ1_M, shifted_entries()},
      {WeightType::kTQ1_0, ternary_entries()},
  };
  const auto found = codebooks.find(type);
  return found != codebooks.end() ? &found->second : nullptr;
}

}  // namespace quern::gpu
