// Where HIP's runtime differs from CUDA's by more than its prefix. runtime_cuda.h explains each name.
#pragma once

#include <hip/hip_runtime.h>

#include <string>

#define QUERN_RUNTIME(name) hip##name

namespace quern::gpu {

using DeviceProperties = hipDeviceProp_t;
inline constexpr auto kMemoryClock = hipDeviceAttributeMemoryClockRate;
inline constexpr auto kMemoryBusWidth = hipDeviceAttributeMemoryBusWidth;

inline hipError_t allocate_on_host(void** memory, size_t bytes) { return hipHostMalloc(memory, bytes); }
inline hipError_t release_on_host(void* memory) { return hipHostFree(memory); }
inline hipError_t instantiate(hipGraphExec_t* runnable, hipGraph_t graph) {
  return hipGraphInstantiate(runnable, graph, nullptr, nullptr, 0);
}

// Without the features that follow, as in "gfx90a:sramecc+:xnack-".
inline std::string architecture_of(const DeviceProperties& properties) {
  const std::string name = properties.gcnArchName;
  return name.substr(0, name.find(':'));
}

inline int shared_bytes_of(const DeviceProperties& properties) { return properties.sharedMemPerBlock; }
inline bool flushes_subnormals(const DeviceProperties& properties) { return architecture_of(properties) == "gfx90a"; }

inline std::string driver_fault() { return ""; }
inline const char* no_device_reason(hipError_t status) { return hipGetErrorString(status); }

// QUERN_HIP_BUILT has the architectures' names with commas between them, since hipcc would lose the quotes of a string.
#define QUERN_QUOTED(...) #__VA_ARGS__
#define QUERN_TEXT_OF(...) QUERN_QUOTED(__VA_ARGS__)

inline std::string coverage_fault(const DeviceProperties& properties) {
  const std::string own = architecture_of(properties);
  const std::string built = QUERN_TEXT_OF(QUERN_HIP_BUILT);
  if ((',' + built + ',').find(',' + own + ',') != std::string::npos) return "";
  return std::string(properties.name) + " is " + own + ", and this build has kernels only for " + built;
}

inline hipError_t configure(const void* /*kernel*/, const DeviceProperties& /*properties*/, bool /*wants_cache*/) {
  return hipSuccess;
}

inline bool can_start_early(const void* /*kernel*/) { return false; }

inline hipError_t launch(const void* kernel, dim3 grid, dim3 block, void** arguments, int shared_bytes,
                         hipStream_t stream, bool /*starts_early*/) {
  return hipLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

}  // namespace quern::gpu
