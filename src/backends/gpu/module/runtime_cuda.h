// Where CUDA's runtime differs from HIP's by more than its prefix. runtime_hip.h has the same names.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <string>

#define QUERN_RUNTIME(name) cuda##name

namespace quern::gpu {

using DeviceProperties = cudaDeviceProp;
inline constexpr auto kMemoryClock = cudaDevAttrMemoryClockRate;
inline constexpr auto kMemoryBusWidth = cudaDevAttrGlobalMemoryBusWidth;

inline cudaError_t allocate_on_host(void** memory, size_t bytes) { return cudaMallocHost(memory, bytes); }
inline cudaError_t release_on_host(void* memory) { return cudaFreeHost(memory); }
inline cudaError_t instantiate(cudaGraphExec_t* runnable, cudaGraph_t graph) {
  return cudaGraphInstantiateWithFlags(runnable, graph, 0);
}

inline int shared_bytes_of(const DeviceProperties& properties) { return properties.sharedMemPerBlockOptin; }
inline bool flushes_subnormals(const DeviceProperties& /*properties*/) { return false; }

// Empty if there is no driver, or one that will do.
inline std::string driver_fault() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0 || driver / 1000 >= CUDART_VERSION / 1000) return "";
  return "the NVIDIA driver is for CUDA " + std::to_string(driver / 1000) + ", but Quern was built with CUDA " +
         std::to_string(CUDART_VERSION / 1000) + "; update the driver, or build with an older toolkit";
}

inline const char* no_device_reason(cudaError_t status) {
  return status == cudaErrorInsufficientDriver ? "no NVIDIA driver is installed" : cudaGetErrorString(status);
}

// Machine code serves later cards of its major version, and the last architecture's PTX serves every later card.
inline std::string coverage_fault(const DeviceProperties& properties) {
  const int own = 10 * properties.major + properties.minor;
  constexpr int kBuilt[] = {__CUDA_ARCH_LIST__};  // in rising order, and ten times as large
  for (const int& built : kBuilt) {
    if (built / 10 <= own && (built / 100 == properties.major || &built == std::end(kBuilt) - 1)) return "";
  }
  return std::string(properties.name) + " is sm_" + std::to_string(own) +
         (own < 75 ? ", and Quern needs sm_75 or later"
                   : ", which QUERN_CUDA_ARCHITECTURES did not name in this build");
}

// Kernels can share a multiprocessor only if they divide its memory alike between shared memory and the L1 cache.
// One that wants the cache leaves the choice to the driver, which gives it just the shared memory that it needs.
inline cudaError_t configure(const void* kernel, const DeviceProperties& properties, bool wants_cache) {
  constexpr int kDefaultBytes = 160 << 10;
  const int percent = std::min<int>(100 * kDefaultBytes / properties.sharedMemPerMultiprocessor, 100);
  const cudaError_t status =
      cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, wants_cache ? -1 : percent);
  if (status != cudaSuccess) return status;
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes_of(properties));
}

// Kernels may start early only if they were compiled to wait, which the PTX of an architecture before sm_90 was not.
// Graphs allow it from CUDA 12.3 on.
inline bool can_start_early(const void* kernel) {
  cudaFuncAttributes compiled = {};
  int driver = 0;
  cudaFuncGetAttributes(&compiled, kernel);
  cudaDriverGetVersion(&driver);
  return compiled.ptxVersion >= 90 && std::min(driver, CUDART_VERSION) >= 12030;
}

inline cudaError_t launch(const void* kernel, dim3 grid, dim3 block, void** arguments, int shared_bytes,
                          cudaStream_t stream, bool starts_early) {
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {grid,   block,  static_cast<size_t>(shared_bytes),
                                     stream, &early, starts_early ? 1U : 0U};
  return cudaLaunchKernelExC(&config, kernel, arguments);
}

}  // namespace quern::gpu
