#include "formats/encode/pack.h"

#include "base/bits.h"
#include "base/half.h"

namespace quern::encode {
namespace {

void put_half(uint8_t* to, float value) { write_as(to, float_to_f16(value)); }

// Every format stores codes the same way: take `Bits` bits of each, from bit `shift` up, and fill `Width` bytes with
// one run of `Width` codes after another, each run in the next higher bits. Then go on to the next `Width` bytes.
template <int Bits, int Width>
void put_runs(const uint8_t* codes, int count, int shift, uint8_t* to) {
  constexpr int kRuns = 8 / Bits;
  for (int first = 0; first < count; first += kRuns * Width, to += Width) {
    std::array<uint8_t, Width> bytes = {};
    for (int run = 0; run < kRuns; ++run) {
      for (int i = 0; i < Width; ++i) {
        bytes[i] |= (codes[first + run * Width + i] >> shift & ((1 << Bits) - 1)) << (run * Bits);
      }
    }
    write_as(to, bytes);
  }
}

void put_nibbles(const Fit& fit, int index, uint8_t* to) { put_runs<4, 16>(&fit.codes[index * 32], 32, 0, to); }

void put_five_bits(const Fit& fit, int index, uint8_t* to) {
  put_runs<1, 1>(&fit.codes[index * 32], 32, 4, to);
  put_nibbles(fit, index, to + 4);
}

std::array<uint8_t, kMaxGroups> as_bytes(const std::array<float, kMaxGroups>& wholes, int plus = 0) {
  std::array<uint8_t, kMaxGroups> bytes;
  for (int group = 0; group < kMaxGroups; ++group) bytes[group] = static_cast<int>(wholes[group]) + plus;
  return bytes;
}

// The first 16 bytes of Q4_K and Q5_K, which subtract their offsets.
void put_k_header(const Fit& fit, uint8_t* block) {
  put_half(block, fit.unit);
  put_half(block + 2, -fit.offset_unit);
  const auto scales = as_bytes(fit.scales);
  const auto mins = as_bytes(fit.offsets);
  for (int group = 0; group < 4; ++group) {
    block[4 + group] = scales[group] | (scales[group + 4] >> 4) << 6;
    block[8 + group] = mins[group] | (mins[group + 4] >> 4) << 6;
    block[12 + group] = (scales[group + 4] & 15) | (mins[group + 4] & 15) << 4;
  }
}

}  // namespace

void pack_q4_0(const Fit& fit, int index, uint8_t* block) {
  put_half(block, fit.scales[index]);
  put_nibbles(fit, index, block + 2);
}

void pack_q4_1(const Fit& fit, int index, uint8_t* block) {
  put_half(block, fit.scales[index]);
  put_half(block + 2, fit.offsets[index]);
  put_nibbles(fit, index, block + 4);
}

void pack_q5_0(const Fit& fit, int index, uint8_t* block) {
  put_half(block, fit.scales[index]);
  put_five_bits(fit, index, block + 2);
}

void pack_q5_1(const Fit& fit, int index, uint8_t* block) {
  put_half(block, fit.scales[index]);
  put_half(block + 2, fit.offsets[index]);
  put_five_bits(fit, index, block + 4);
}

void pack_q2_k(const Fit& fit, int /*index*/, uint8_t* block) {
  const auto scales = as_bytes(fit.scales);
  const auto mins = as_bytes(fit.offsets);
  for (int group = 0; group < 16; ++group) block[group] = scales[group] | mins[group] << 4;
  put_runs<2, 32>(fit.codes.data(), kSuperBlock, 0, block + 16);
  put_half(block + 80, fit.unit);
  put_half(block + 82, -fit.offset_unit);
}

void pack_q3_k(const Fit& fit, int /*index*/, uint8_t* block) {
  const auto scales = as_bytes(fit.scales, 32);
  put_runs<1, 32>(fit.codes.data(), kSuperBlock, 2, block);
  put_runs<2, 32>(fit.codes.data(), kSuperBlock, 0, block + 32);
  put_runs<4, 8>(scales.data(), 16, 0, block + 96);
  put_runs<2, 4>(scales.data(), 16, 4, block + 104);
  put_half(block + 108, fit.unit);
}

void pack_q4_k(const Fit& fit, int /*index*/, uint8_t* block) {
  put_k_header(fit, block);
  put_runs<4, 32>(fit.codes.data(), kSuperBlock, 0, block + 16);
}

void pack_q5_k(const Fit& fit, int /*index*/, uint8_t* block) {
  put_k_header(fit, block);
  put_runs<1, 32>(fit.codes.data(), kSuperBlock, 4, block + 16);
  put_runs<4, 32>(fit.codes.data(), kSuperBlock, 0, block + 48);
}

void pack_q6_k(const Fit& fit, int /*index*/, uint8_t* block) {
  put_runs<4, 64>(fit.codes.data(), kSuperBlock, 0, block);
  put_runs<2, 32>(fit.codes.data(), kSuperBlock, 4, block + 128);
  write_as(block + 192, as_bytes(fit.scales));
  put_half(block + 208, fit.unit);
}

void pack_iq4_xs(const Fit& fit, int /*index*/, uint8_t* block) {
  const auto scales = as_bytes(fit.scales, 32);
  put_half(block, fit.unit);
  put_runs<2, 1>(scales.data(), 8, 4, block + 2);
  put_runs<4, 1>(scales.data(), 8, 0, block + 4);
  put_runs<4, 16>(fit.codes.data(), kSuperBlock, 0, block + 8);
}

}  // namespace quern::encode
