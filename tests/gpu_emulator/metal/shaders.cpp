#include "gpu_emulator/metal/shaders.h"

#include <bit>
#include <functional>

namespace metal {
namespace {

using namespace quern::emulator;

template <class Combine>
float over_lanes(float value, const Combine& combine) {
  const Brought* lanes = meet_warp({std::bit_cast<uint32_t>(value)});
  float all = std::bit_cast<float>(lanes[0][0]);
  for (int lane = 1; lane < simd_lanes; ++lane) all = combine(all, std::bit_cast<float>(lanes[lane][0]));
  return all;
}

}  // namespace

void threadgroup_barrier(mem_flags /*flags*/) { wait_for_block(); }
float simd_sum(float value) { return over_lanes(value, std::plus()); }
float simd_max(float value) { return over_lanes(value, max<float>); }

// The shaders exchange only within quads, whose neighbours may be elsewhere.
int simd_shuffle_xor(int value, ushort mask) {
  if (mask >= 4) std::abort();
  return static_cast<int>(meet_quad(value)[(current_thread % 4) ^ mask]);
}

}  // namespace metal
