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

// Stands for Vulkan's other shapes too, so it takes them from the shader's constants.
struct OwnTotals {
  int columns = function_constants[kFirstShapeConstant + 1];
  int count = function_constants[kFirstShapeConstant] * columns / simd_lanes;
  // Backwards, so that a shader cannot get away with guessing.
  int first = (simd_lanes - 1 - current_thread % simd_lanes) * count;

  int row(int i) const { return (first + i) / columns; }
  int column(int i) const { return (first + i) % columns; }
};

float element(const Operand& matrix, int row, int column) {
  return std::bit_cast<const half*>(matrix.address)[row * matrix.row_stride + column * matrix.column_stride];
}

}  // namespace

void simdgroup_load(Operand& matrix, const half* first, ulong stride, ulong2 /*origin*/, bool transposed) {
  matrix = {std::bit_cast<ulong>(first), transposed ? 1 : stride, transposed ? stride : 1};
}

void simdgroup_load(Totals& matrix, const float* first, ulong stride, ulong2 /*origin*/, bool /*transposed*/) {
  const OwnTotals own;
  for (int i = 0; i < own.count; ++i) matrix.own[i] = first[own.row(i) * stride + own.column(i)];
}

void simdgroup_multiply_accumulate(Totals& result, const Operand& a, const Operand& b, const Totals& c) {
  const Brought operands = {static_cast<uint32_t>(a.address), static_cast<uint32_t>(b.address)};
  if (meet_warp(operands)[0] != operands) std::abort();
  const OwnTotals own;
  for (int i = 0; i < own.count; ++i) {
    result.own[i] = c.own[i];
    for (int k = 0; k < function_constants[kFirstShapeConstant + 2]; ++k)
      result.own[i] += element(a, own.row(i), k) * element(b, k, own.column(i));
  }
}

float dot(float4 a, float4 b) {
  if (lane_products != nullptr)
    ++lane_products[(block_index.y * grid_size.x + block_index.x) * kThreads + current_thread];
  return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

void threadgroup_barrier(mem_flags /*flags*/) { wait_for_block(); }
float simd_sum(float value) { return over_lanes(value, std::plus()); }
float simd_max(float value) { return over_lanes(value, max<float>); }
int simd_broadcast_first(int value) { return static_cast<int>(meet_warp({static_cast<uint32_t>(value)})[0][0]); }

// The shaders exchange only within quads, whose neighbours may be elsewhere.
int simd_shuffle_xor(int value, ushort mask) {
  if (mask >= 4) std::abort();
  return static_cast<int>(meet_quad(value)[(current_thread % 4) ^ mask]);
}

}  // namespace metal
