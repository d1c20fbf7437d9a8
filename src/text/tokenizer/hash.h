#pragma once

#include <cstdint>
#include <string_view>

#include "base/bits.h"

namespace quern::tokenizer {

// Spreads every bit of `value` over the whole result.
inline uint64_t mix(uint64_t value) {
  const __uint128_t product = static_cast<__uint128_t>(value ^ 0x243F6A8885A308D3) * 0x9E3779B97F4A7C15;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// Made for tokens and words, most of which need two overlapping loads and one multiplication.
inline uint64_t hash_bytes(std::string_view bytes) {
  uint64_t hash = bytes.size();
  for (; bytes.size() > 8; bytes.remove_prefix(8)) hash = mix(hash ^ read_as<uint64_t>(bytes.data()));
  const size_t size = bytes.size();
  uint64_t tail = 0;
  if (size >= 4) {
    tail = uint64_t{read_as<uint32_t>(bytes.data())} << 32 | read_as<uint32_t>(&bytes[size - 4]);
  } else if (size > 0) {
    for (const size_t at : {size_t{0}, size / 2, size - 1}) tail = (tail | static_cast<uint8_t>(bytes[at])) << 8;
  }
  return mix(hash ^ tail);
}

}  // namespace quern::tokenizer
