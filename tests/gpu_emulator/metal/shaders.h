// The generated Metal source, compiled as C++ for the emulator. CMakeLists.txt rewrites what C++ lacks.
#pragma once

#include <cstdlib>
#include <span>
#include <string_view>

#include "backends/gpu/shaders/module/dispatches.h"
#include "base/half.h"
#include "gpu_emulator/block.h"
#include "gpu_emulator/metal/library.h"

namespace metal {

struct half {
  uint16_t bits;
  half() = default;
  explicit half(float value) : bits(quern::float_to_f16(value)) {}
  operator float() const { return quern::f16_to_float(bits); }
};

using Operand = simdgroup_matrix<half, 8, 8>;
using Totals = simdgroup_matrix<float, 8, 8>;
void simdgroup_load(Operand& matrix, const half* first, ulong stride, ulong2 origin, bool transposed);
void simdgroup_load(Totals& matrix, const float* first, ulong stride, ulong2 origin, bool transposed);
void simdgroup_multiply_accumulate(Totals& result, const Operand& a, const Operand& b, const Totals& c);

}  // namespace metal

namespace quern::emulator {

inline constexpr int kThreadgroupBytes = 32 << 10;

// Of the dispatch that is running.
inline int simd_lanes = 32;
inline int function_constants[32];
inline constexpr int kFirstShapeConstant = 17;  // of matmul_matrices
// Each lane's dot products of bytes in the dispatch that is running, block by block.
inline int64_t* lane_products = nullptr;
// Each thread finds the block's variables in the same order, before it first waits.
inline char* next_shared = nullptr;
inline char* shared_end = nullptr;

template <class T>
T& shared_variable() {
  T* variable = reinterpret_cast<T*>(next_shared);
  next_shared += (sizeof(T) + 15) / 16 * 16;
  if (next_shared > shared_end) std::abort();
  return *variable;
}

inline metal::uint3 own_thread() { return metal::uint3(current_thread, 0, 0); }
inline metal::uint3 own_block() { return metal::uint3(block_index.x, block_index.y, block_index.z); }

// An entry point takes its lane and their number only if it uses them.
template <class Constants>
void call(void (*entry)(metal::uint3, metal::uint3, Constants*), gpu::ShaderConstants constants) {
  entry(own_thread(), own_block(), reinterpret_cast<Constants*>(&constants));
}
template <class Constants>
void call(void (*entry)(metal::uint3, metal::uint3, unsigned, unsigned, Constants*), gpu::ShaderConstants constants) {
  entry(own_thread(), own_block(), current_thread % simd_lanes, simd_lanes, reinterpret_cast<Constants*>(&constants));
}

struct MetalShader {
  std::string_view name;
  void (*run)(gpu::ShaderConstants constants);
};

std::span<const MetalShader> metal_shaders();

}  // namespace quern::emulator
