// AMX's instructions as plain loops. What would fault on the hardware aborts here.
#include <cstdlib>

#include "backends/cpu/isa/prelude.h"
#include "kernels/isas.h"

namespace quern::cpu {
namespace {
constexpr int kLanes = 16;
constexpr bool kFourByteDot = true;
#include "kernels/software/instructions.h"

struct TileRegister {
  int rows = 0;
  int row_bytes = 0;
  uint8_t bytes[16][64] = {};
};
thread_local std::array<TileRegister, 8> tiles;

void require(bool holds) {
  if (!holds) std::abort();
}

TileRegister& configured(int number) {
  require(tiles.at(number).rows > 0);
  return tiles[number];
}

void configure_tiles(const std::array<uint8_t, 8>& rows, const std::array<uint16_t, 8>& row_bytes) {
  for (size_t i = 0; i < tiles.size(); ++i) {
    require(rows[i] <= 16 && row_bytes[i] <= 64 && (rows[i] == 0) == (row_bytes[i] == 0));
    tiles[i] = {rows[i], row_bytes[i]};
  }
}
void release_tiles() { tiles = {}; }

template <int kTile>
void zero_tile() {
  std::memset(configured(kTile).bytes, 0, sizeof(TileRegister::bytes));
}
template <int kTile>
void load_tile(const void* from, int64_t stride) {
  TileRegister& tile = configured(kTile);
  for (int row = 0; row < tile.rows; ++row)
    std::memcpy(tile.bytes[row], static_cast<const uint8_t*>(from) + row * stride, tile.row_bytes);
}
template <int kTile>
void store_tile(void* to, int64_t stride) {
  const TileRegister& tile = configured(kTile);
  for (int row = 0; row < tile.rows; ++row)
    std::memcpy(static_cast<uint8_t*>(to) + row * stride, tile.bytes[row], tile.row_bytes);
}

// tdpbssd and tdpbsud
template <int kSums, int kLeft, int kRight, bool kUnsignedRight>
void multiply_tiles() {
  static_assert(kSums != kLeft && kSums != kRight && kLeft != kRight);
  TileRegister& sums = configured(kSums);
  const TileRegister& left = configured(kLeft);
  const TileRegister& right = configured(kRight);
  require(sums.rows == left.rows && left.row_bytes == 4 * right.rows && sums.row_bytes == right.row_bytes);
  for (int k = 0; k < left.row_bytes; ++k) {
    const Ints high = load<Ints>(right.bytes[k / 4]) << (24 - k % 4 * 8);
    const Ints column = kUnsignedRight ? high >> 24 & 255 : high >> 24;
    for (int m = 0; m < sums.rows; ++m)
      store(sums.bytes[m], load<Ints>(sums.bytes[m]) + column * int{static_cast<int8_t>(left.bytes[m][k])});
  }
}

// The kernels are built on the above.
#include "backends/cpu/kernels/amx_macro_tile.h"
}  // namespace

const Kernels& software_amx_kernels() {
  static const Kernels table = with_amx(software_avx512_vnni_kernels(), [] { return true; });
  return table;
}

}  // namespace quern::cpu
